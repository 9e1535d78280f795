//! Roneo's op catalogue and the templates that render it as C.
