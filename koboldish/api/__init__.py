"""HTTP: routes, access checks and streams. Each dialect translates to the engine and back."""
