//! The providers that Talaria knows by name, under Hermes' ids and variables.

pub(crate) struct Provider {
    /// The id, then its aliases.
    pub names: &'static [&'static str],
    pub base_url: &'static str,
    /// The variable that overrides `base_url`.
    pub url_variable: &'static str,
    /// In the order that they are tried.
    pub key_variables: &'static [&'static str],
    /// `None` for a server of the user's own, which needs no key and is asked what it serves.
    pub default_model: Option<&'static str>,
}

const fn row(
    names: &'static [&'static str],
    base_url: &'static str,
    url_variable: &'static str,
    key_variables: &'static [&'static str],
    default_model: Option<&'static str>,
) -> Provider {
    Provider { names, base_url, url_variable, key_variables, default_model }
}

/// In the order that they are looked for when nothing is configured.
#[rustfmt::skip]
pub(crate) const PROVIDERS: &[Provider] = &[
    row(&["openrouter", "or"], "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", &["OPENROUTER_API_KEY"], Some("anthropic/claude-sonnet-5")),
    row(&["nous", "nous-portal"], "https://inference-api.nousresearch.com/v1", "NOUS_BASE_URL", &["NOUS_API_KEY"], Some("anthropic/claude-sonnet-5")),
    row(&["openai-api", "openai"], "https://api.openai.com/v1", "OPENAI_BASE_URL", &["OPENAI_API_KEY"], Some("gpt-5.4")),
    row(&["anthropic", "claude"], "https://api.anthropic.com/v1", "ANTHROPIC_BASE_URL", &["ANTHROPIC_API_KEY"], Some("claude-sonnet-5")),
    row(&["gemini", "google"], "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_BASE_URL", &["GOOGLE_API_KEY", "GEMINI_API_KEY"], Some("gemini-3.5-flash")),
    row(&["deepseek"], "https://api.deepseek.com/v1", "DEEPSEEK_BASE_URL", &["DEEPSEEK_API_KEY"], Some("deepseek-v4-flash")),
    row(&["zai", "glm", "z-ai", "zhipu"], "https://api.z.ai/api/paas/v4", "GLM_BASE_URL", &["GLM_API_KEY", "ZAI_API_KEY", "Z_AI_API_KEY"], Some("glm-5.2")),
    row(&["kimi-coding", "kimi", "moonshot"], "https://api.moonshot.ai/v1", "KIMI_BASE_URL", &["KIMI_API_KEY"], Some("kimi-k2.6")),
    row(&["kimi-coding-cn"], "https://api.moonshot.cn/v1", "KIMI_CN_BASE_URL", &["KIMI_CN_API_KEY"], Some("kimi-k2.6")),
    row(&["alibaba", "dashscope"], "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_BASE_URL", &["DASHSCOPE_API_KEY"], Some("qwen3.7-plus")),
    row(&["xai", "grok"], "https://api.x.ai/v1", "XAI_BASE_URL", &["XAI_API_KEY"], Some("grok-4.5")),
    row(&["ollama"], "http://127.0.0.1:11434/v1", "OLLAMA_HOST", &[], None),
    row(&["lmstudio"], "http://127.0.0.1:1234/v1", "LM_BASE_URL", &["LM_API_KEY"], None),
    row(&["llamacpp", "llama.cpp"], "http://127.0.0.1:8080/v1", "LLAMACPP_BASE_URL", &[], None),
];

impl Provider {
    pub fn id(&self) -> &'static str {
        self.names[0]
    }

    pub fn named(name: &str) -> Option<&'static Provider> {
        PROVIDERS.iter().find(|provider| provider.names.contains(&name))
    }
}
