"""Forms: from what people type to definitions, and back."""
