"""Energy and temperature of measured regions."""
