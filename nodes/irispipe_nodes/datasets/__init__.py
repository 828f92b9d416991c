"""Labelled images: CIFAR-10, IDX files, folders, and their download."""
