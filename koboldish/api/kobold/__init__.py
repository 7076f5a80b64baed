"""The Kobold dialect, as KoboldCpp speaks it."""
