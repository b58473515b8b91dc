"""What a quantized file should lose, by its own scales and bit widths. docs/lossy.md states the rules."""
