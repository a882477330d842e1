"""The compiled part of the libsvm reader. A line is

    [label[,label...][:weight]] [qid:N] [field:]index:value ... [# comment]

Labels and values that the lexer cannot convert exactly are listed in `doubts` for Python to read.
"""

from pyspark_tfrecords.codec.wire import INT64_MAX
from pyspark_tfrecords.inputs.text import numerals
from pyspark_tfrecords.inputs.text.lines import SPACE, START, STOP, TAB, find_byte, skip_blanks
from pyspark_tfrecords.inputs.text.numerals import FAILED, read_digits, read_float, read_token
from pyspark_tfrecords.jit.intrinsics import load8, load32
from pyspark_tfrecords.jit.kernels import Bytes, Ints, IntTable, OutFloats, OutInts, helper, kernel

COLON, COMMA, HASH = b":,#"
_QID = int.from_bytes(b"qid:", "little")

# What a line is like: the columns of `survey`'s counts.
LINES, LISTS, WEIGHTS, UNLABELLED, QIDS, PAIRS, TRIPLES = range(7)
# What a label is like: further columns. NOT_INT64 counts nan, inf and those beyond int64.
MINUS_ONES, ZEROS, ONES, FRACTIONS, NOT_INT64, LARGE = range(7, 13)
# What the input is like: the entries of `form`.
HAS_LISTS, HAS_WEIGHTS, HAS_FIELDS, WHOLE_LABELS, OFFSET, HAS_LABELS = range(6)
# What was made of each line: the columns of `results`. A bad line's span is the token at fault.
FAULT, FAULT_START, FAULT_STOP, LABELS, FEATURES, WEIGHTED, QID = range(7)
SOUND, BAD_LABEL, NO_LABEL, BAD_QID, BAD_FEATURE, BAD_INDEX = range(6)
# The numbers left for Python to read: the columns of `doubts`, and the values of TARGET.
ROW, TARGET, SLOT, TEXT_START, TEXT_STOP, TRAITS = range(6)
LABEL, WEIGHT, VALUE = range(3)


@helper
def _token_end(data: Bytes, at: int, stop: int) -> int:
    return find_byte(data, at, stop, SPACE, TAB, HASH)


@helper
def _is_qid(data: Bytes, at: int, stop: int) -> bool:
    return at + 4 <= stop and load32(data, at) == _QID


@helper
def _label_span(data: Bytes, start: int, stop: int, has_lists: bool) -> tuple[int, int, int]:
    """Where the labels start and stop, and where their token does. A line may have no label."""
    at = skip_blanks(data, start, stop)
    end = _token_end(data, at, stop)
    colon = find_byte(data, at, end, COLON)
    could_be_feature = colon < end and find_byte(data, at, colon, COMMA) == colon
    if _is_qid(data, at, stop) or (could_be_feature and (at > start or has_lists)):
        return at, at, at
    return at, colon, end


@helper
def _doubt(doubts: IntTable, count: int, row: int, target: int, slot: int, a: int, b: int) -> int:
    doubts[count, ROW], doubts[count, TARGET], doubts[count, SLOT] = row, target, slot
    doubts[count, TEXT_START], doubts[count, TEXT_STOP] = a, b
    return count + 1


@kernel
def survey(data: Bytes, table: IntTable, counts: OutInts) -> None:
    """Count the kinds of line and of label."""
    for row in range(len(table)):
        stop = table[row, STOP]
        at, labels_end, end = _label_span(data, table[row, START], stop, False)
        counts[LINES] += 1
        counts[WEIGHTS] += labels_end < end
        counts[UNLABELLED] += at == end
        counts[TRIPLES] += find_byte(data, labels_end + 1, end, COLON) < end
        numeric = True
        is_list = find_byte(data, at, labels_end, COMMA) < labels_end
        while at < labels_end:
            comma = find_byte(data, at, labels_end, COMMA)
            traits, size = read_token(data, at, comma)
            if size != FAILED:
                counts[LARGE] += traits & numerals.LARGE != 0
                if size <= 1 and not traits & numerals.EXPONENT:
                    counts[ZEROS + numerals.read_sign(data, at, comma)[0] * size] += 1
            elif traits:
                is_fraction = traits & numerals.FRACTION and not traits & numerals.HUGE_FLOAT
                counts[FRACTIONS if is_fraction else NOT_INT64] += 1
            numeric &= traits != 0 and not traits & (numerals.NAN | numerals.INFINITE)
            at = comma + 1
        counts[LISTS] += is_list and numeric
        at = skip_blanks(data, end, stop)
        if _is_qid(data, at, stop):
            counts[QIDS] += 1
            at = skip_blanks(data, _token_end(data, at, stop), stop)
        end = _token_end(data, at, stop)
        colon = find_byte(data, at, end, COLON)
        if colon < end:
            counts[TRIPLES if find_byte(data, colon + 1, end, COLON) < end else PAIRS] += 1


@helper
def _read_key(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A field or index, and the position after its colon."""
    key, at = read_digits(data, at, stop)
    return key, (FAILED if at == FAILED or at == stop or load8(data, at) != COLON else at + 1)


@kernel
def parse(
    data: Bytes,
    table: IntTable,
    form: Ints,
    results: IntTable,
    whole_labels: OutInts,
    labels: OutFloats,
    weights: OutFloats,
    fields: OutInts,
    indices: OutInts,
    values: OutFloats,
    doubts: IntTable,
) -> int:
    """Parse lines into the output arrays, a bad one up to its fault. Returns the doubts' count."""
    has_fields, offset = form[HAS_FIELDS], form[OFFSET]
    label = feature = doubted = 0
    for row in range(len(table)):
        stop, first_label, first_feature = table[row, STOP], label, feature
        token, labels_end, end = _label_span(data, table[row, START], stop, form[HAS_LISTS] != 0)
        if not form[HAS_LABELS]:
            labels_end = end = token
        at, fault = token, SOUND
        while token < end and at <= labels_end:
            comma = find_byte(data, at, labels_end, COMMA)
            if form[WHOLE_LABELS]:
                size = read_token(data, at, comma)[1]
                whole_labels[label] = numerals.read_sign(data, at, comma)[0] * size
                sure = size != FAILED
            else:
                labels[label], after = read_float(data, at, comma)
                sure = after == comma
            if not sure:
                doubted = _doubt(doubts, doubted, row, LABEL, label, at, comma)
            label, at = label + 1, comma + 1
        if form[HAS_LABELS] and not form[HAS_LISTS] and label != first_label + 1:
            fault = NO_LABEL if token == end else BAD_LABEL
        results[row, WEIGHTED], results[row, QID] = labels_end < end, FAILED
        if labels_end < end:
            weights[row], after = read_float(data, labels_end + 1, end)
            if not form[HAS_WEIGHTS]:
                fault = NO_LABEL
            elif after != end:
                doubted = _doubt(doubts, doubted, row, WEIGHT, row, labels_end + 1, end)
        if fault == SOUND:
            token = skip_blanks(data, end, stop)
            if _is_qid(data, token, stop):
                results[row, QID], at = read_digits(data, token + 4, stop)
                if at == FAILED or at != _token_end(data, at, stop):
                    fault = BAD_QID
                else:
                    token = skip_blanks(data, at, stop)
        while fault == SOUND and token < stop and load8(data, token) != HASH:
            index, at = _read_key(data, token, stop)
            if has_fields and at != FAILED:
                fields[feature] = index
                index, at = _read_key(data, at, stop)
            if at == FAILED:
                fault = BAD_FEATURE
            elif index < -offset or (offset > 0 and index > INT64_MAX - offset):
                fault = BAD_INDEX
            else:
                indices[feature] = index + offset
                values[feature], end = read_float(data, at, stop)
                if end == FAILED or end != _token_end(data, end, stop):
                    end = _token_end(data, at, stop)
                    doubted = _doubt(doubts, doubted, row, VALUE, feature, at, end)
                feature += 1
                token = skip_blanks(data, end, stop)
        results[row, FAULT], results[row, FAULT_START] = fault, token
        results[row, FAULT_STOP] = _token_end(data, token, stop)
        results[row, LABELS], results[row, FEATURES] = label - first_label, feature - first_feature
    for doubt in doubts[:doubted]:
        doubt[TRAITS] = read_token(data, doubt[TEXT_START], doubt[TEXT_STOP])[0]
    return doubted
