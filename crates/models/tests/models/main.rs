mod bedrock;
mod constrained;
