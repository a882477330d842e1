"""What the text formats share: one pass learns the types, and a second converts."""
