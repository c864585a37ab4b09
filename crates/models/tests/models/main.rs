mod bedrock;
mod constrained;
mod formats;
