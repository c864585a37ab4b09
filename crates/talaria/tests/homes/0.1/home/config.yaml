model: {provider: custom, default: obedient, base_url: "${MODEL_URL}", context_length: 128000}
