"""An explanation as sentences, as blocks of a report, and as records."""
