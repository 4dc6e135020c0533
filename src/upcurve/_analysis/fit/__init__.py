"""From a log of cases to fitted curves: reading, findings, cautions and the live handover."""
