"""Counters, latency histograms and the summary made from them."""
