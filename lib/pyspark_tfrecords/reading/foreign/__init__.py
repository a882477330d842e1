"""Other tools' folders, which have no manifest."""
