"""From observations to a verdict. Pure functions, with every threshold that a verdict depends on."""
