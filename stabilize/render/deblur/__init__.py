"""Taking out the blur that shake left in a frame, with the detail of its sharper neighbours."""
