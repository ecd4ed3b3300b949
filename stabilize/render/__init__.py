"""The third step, rendering: composing each output frame from its source and its donors."""
