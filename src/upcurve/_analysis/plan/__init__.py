"""From fitted curves to a split of the next cases, and its report."""
