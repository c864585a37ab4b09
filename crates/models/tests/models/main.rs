mod constrained;
