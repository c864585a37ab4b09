//! Internal to Talaria: the browser tools, on Chromium. Not a public API.
