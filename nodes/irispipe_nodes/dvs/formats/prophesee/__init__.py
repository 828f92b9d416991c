"""Prophesee's formats: RAW (EVT 2, 2.1 and 3) and DAT."""
