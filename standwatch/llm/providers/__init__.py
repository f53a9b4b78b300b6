"""Model clients: one `Provider` a vendor, behind one budgeted AutoGen client."""
