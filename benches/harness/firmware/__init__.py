"""Whole programs for microcontrollers, beside C, on an emulated CPU that counts."""
