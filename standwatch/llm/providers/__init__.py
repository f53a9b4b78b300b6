"""Model providers: pydantic-ai speaks each vendor's API, behind one budgeted AutoGen client."""
