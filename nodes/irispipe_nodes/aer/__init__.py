"""The address-event bus."""
