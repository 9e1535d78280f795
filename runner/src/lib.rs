//! Roneo's image format and loaders.
