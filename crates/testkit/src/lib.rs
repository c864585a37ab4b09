//! Internal to Talaria: the scripted model.
