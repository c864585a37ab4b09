//! Internal to Talaria: images, speech and desktop control. Not a public API.
