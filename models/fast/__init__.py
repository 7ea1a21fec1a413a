"""The fast model: how a plasma evolves within a shot, and its hazard of an onset."""
