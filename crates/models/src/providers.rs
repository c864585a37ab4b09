//! The providers that Talaria knows by name, under Hermes' ids and variables.

use talaria_net::Url;

use crate::ApiMode::{self, AnthropicMessages, BedrockConverse, ChatCompletions, Responses};
use crate::dialect::{Auth, Dialect};

pub struct Provider {
    /// The id, then its aliases.
    pub names: &'static [&'static str],
    pub title: &'static str,
    /// Empty where each user has their own. Bedrock's holds `{region}`.
    pub base_url: &'static str,
    /// The variable that overrides `base_url`.
    pub url_variable: &'static str,
    /// In the order that they are tried.
    pub key_variables: &'static [&'static str],
    /// `None` where only the user or the server can say.
    pub default_model: Option<&'static str>,
    /// `false` for a server of the user's own, which needs no key and costs nothing.
    pub hosted: bool,
    pub(crate) mode: ApiMode,
    pub(crate) dialect: Dialect,
}

/// Tokens that people set for other purposes, and which therefore never choose a provider.
pub(crate) const GENERAL_TOKENS: &[&str] = &[
    "HF_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "VERCEL_OIDC_TOKEN",
    "OLLAMA_API_KEY",
];
/// The servers that are looked for when nothing is configured, in order.
pub const PROBED: [&str; 3] = ["ollama", "lmstudio", "llamacpp"];

const PLAIN: Dialect = Dialect::PLAIN;
const ROUTER: Dialect = Dialect { routing: true, cache_marks: true, ..PLAIN };
const MARKS: Dialect = Dialect { cache_marks: true, ..PLAIN };
const OPENAI: Dialect = Dialect { completion_cap: true, cache_key: true, ..PLAIN };
const XAI: Dialect = Dialect { cache_key: true, ..PLAIN };
const GEMINI: Dialect = Dialect { thought_signatures: true, ..PLAIN };
const SWITCHED: Dialect = Dialect { thinking_switch: true, ..PLAIN };
const ECHOING: Dialect = Dialect { reasoning_content: true, ..SWITCHED };
const BEARER: Dialect = Dialect { auth: Auth::Bearer, ..PLAIN };
const AZURE: Dialect = Dialect { auth: Auth::ApiKey, completion_cap: true, ..PLAIN };

/// In the order that their keys are looked for when nothing is configured.
#[rustfmt::skip]
pub const PROVIDERS: &[Provider] = &[
    hosted(&["openrouter", "or"], "OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", &["OPENROUTER_API_KEY"], "anthropic/claude-sonnet-5").speaks(ChatCompletions, ROUTER),
    hosted(&["nous", "nous-portal"], "Nous Portal", "https://inference-api.nousresearch.com/v1", "NOUS_BASE_URL", &["NOUS_API_KEY"], "anthropic/claude-sonnet-5").speaks(ChatCompletions, ROUTER),
    hosted(&["openai-api"], "OpenAI", "https://api.openai.com/v1", "OPENAI_BASE_URL", &["OPENAI_API_KEY"], "gpt-5.4").speaks(Responses, OPENAI),
    hosted(&["anthropic", "claude"], "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_BASE_URL", &["ANTHROPIC_API_KEY"], "claude-sonnet-5").speaks(AnthropicMessages, PLAIN),
    hosted(&["gemini", "google"], "Google Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_BASE_URL", &["GOOGLE_API_KEY", "GEMINI_API_KEY"], "gemini-3.5-flash").speaks(ChatCompletions, GEMINI),
    hosted(&["deepseek"], "DeepSeek", "https://api.deepseek.com/v1", "DEEPSEEK_BASE_URL", &["DEEPSEEK_API_KEY"], "deepseek-v4-flash").speaks(ChatCompletions, ECHOING),
    hosted(&["zai", "glm", "z-ai", "z.ai", "zhipu"], "Z.ai", "https://api.z.ai/api/paas/v4", "GLM_BASE_URL", &["GLM_API_KEY", "ZAI_API_KEY", "Z_AI_API_KEY"], "glm-5.2").speaks(ChatCompletions, SWITCHED),
    hosted(&["kimi-coding", "kimi", "moonshot"], "Kimi", "https://api.moonshot.ai/v1", "KIMI_BASE_URL", &["KIMI_API_KEY", "KIMI_CODING_API_KEY"], "kimi-k2.6").speaks(ChatCompletions, ECHOING),
    hosted(&["kimi-coding-cn", "kimi-cn", "moonshot-cn"], "Kimi (China)", "https://api.moonshot.cn/v1", "KIMI_CN_BASE_URL", &["KIMI_CN_API_KEY"], "kimi-k2.6").speaks(ChatCompletions, ECHOING),
    hosted(&["minimax"], "MiniMax", "https://api.minimax.io/anthropic/v1", "MINIMAX_BASE_URL", &["MINIMAX_API_KEY"], "MiniMax-M3").speaks(AnthropicMessages, BEARER),
    hosted(&["minimax-cn"], "MiniMax (China)", "https://api.minimaxi.com/anthropic/v1", "MINIMAX_CN_BASE_URL", &["MINIMAX_CN_API_KEY"], "MiniMax-M3").speaks(AnthropicMessages, BEARER),
    hosted(&["stepfun", "step"], "StepFun", "https://api.stepfun.ai/step_plan/v1", "STEPFUN_BASE_URL", &["STEPFUN_API_KEY"], "step-3.5-flash"),
    hosted(&["xiaomi", "mimo", "xiaomi-mimo"], "Xiaomi MiMo", "https://api.xiaomimimo.com/v1", "XIAOMI_BASE_URL", &["XIAOMI_API_KEY"], "mimo-v2.5-pro").speaks(ChatCompletions, ECHOING),
    hosted(&["alibaba", "dashscope", "qwen"], "Alibaba DashScope", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_BASE_URL", &["DASHSCOPE_API_KEY"], "qwen3.7-plus").speaks(ChatCompletions, MARKS),
    hosted(&["xai", "grok"], "xAI", "https://api.x.ai/v1", "XAI_BASE_URL", &["XAI_API_KEY"], "grok-4.5").speaks(Responses, XAI),
    hosted(&["ai-gateway", "vercel", "vercel-ai-gateway"], "Vercel AI Gateway", "https://ai-gateway.vercel.sh/v1", "AI_GATEWAY_BASE_URL", &["AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"], "anthropic/claude-sonnet-5"),
    hosted(&["huggingface", "hf"], "Hugging Face", "https://router.huggingface.co/v1", "HF_BASE_URL", &["HF_TOKEN"], "moonshotai/Kimi-K2.6"),
    hosted(&["nvidia", "nvidia-nim"], "NVIDIA NIM", "https://integrate.api.nvidia.com/v1", "NVIDIA_BASE_URL", &["NVIDIA_API_KEY"], "nvidia/nemotron-3-super-120b-a12b"),
    hosted(&["bedrock", "aws"], "Amazon Bedrock", "https://bedrock-runtime.{region}.amazonaws.com", "BEDROCK_BASE_URL", &["AWS_BEARER_TOKEN_BEDROCK"], "global.anthropic.claude-sonnet-5").speaks(BedrockConverse, PLAIN),
    hosted(&["azure-foundry", "azure"], "Azure AI Foundry", "", "AZURE_FOUNDRY_BASE_URL", &["AZURE_FOUNDRY_API_KEY"], "").speaks(ChatCompletions, AZURE),
    hosted(&["copilot", "github-copilot"], "GitHub Copilot", "https://api.githubcopilot.com", "COPILOT_API_BASE_URL", &["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"], "gpt-5.4").speaks(ChatCompletions, BEARER),
    hosted(&["ollama-cloud"], "Ollama Cloud", "https://ollama.com/v1", "OLLAMA_BASE_URL", &["OLLAMA_API_KEY"], "gpt-oss:120b"),
    own(&["ollama"], "Ollama", "http://127.0.0.1:11434/v1", "OLLAMA_HOST", &[]),
    own(&["lmstudio", "lm-studio"], "LM Studio", "http://127.0.0.1:1234/v1", "LM_BASE_URL", &["LM_API_KEY"]),
    own(&["llamacpp", "llama.cpp", "llama-cpp"], "llama.cpp", "http://127.0.0.1:8080/v1", "LLAMACPP_BASE_URL", &[]),
    own(&["mlx"], "MLX", "http://127.0.0.1:8080/v1", "MLX_BASE_URL", &[]),
    own(&["vllm"], "vLLM", "http://127.0.0.1:8000/v1", "VLLM_BASE_URL", &["VLLM_API_KEY"]),
];

type Names = &'static [&'static str];

const fn own(
    names: Names,
    title: &'static str,
    base_url: &'static str,
    url_variable: &'static str,
    key_variables: Names,
) -> Provider {
    Provider {
        names,
        title,
        base_url,
        url_variable,
        key_variables,
        default_model: None,
        hosted: false,
        mode: ChatCompletions,
        dialect: PLAIN,
    }
}

const fn hosted(
    names: Names,
    title: &'static str,
    base_url: &'static str,
    url_variable: &'static str,
    key_variables: Names,
    model: &'static str,
) -> Provider {
    let default_model = if model.is_empty() { None } else { Some(model) };
    Provider { default_model, hosted: true, ..own(names, title, base_url, url_variable, key_variables) }
}

impl Provider {
    const fn speaks(self, mode: ApiMode, dialect: Dialect) -> Self {
        Self { mode, dialect, ..self }
    }

    pub fn id(&self) -> &'static str {
        self.names[0]
    }

    /// By id or alias. A bare `openai` is neither: what it means depends on the keys that are set.
    pub fn named(name: &str) -> Option<&'static Provider> {
        PROVIDERS
            .iter()
            .find(|provider| provider.names.iter().any(|own| own.eq_ignore_ascii_case(name.trim())))
    }

    /// Whether it has no address until the user gives one.
    pub fn needs_address(&self) -> bool {
        self.base_url.is_empty()
    }

    /// The hosted provider whose own address this is.
    pub(crate) fn at(url: &Url) -> Option<&'static Provider> {
        let own = |provider: &&Provider| {
            provider.hosted
                && url.host_str().is_some_and(|host| provider.base_url.contains(host))
                && Url::parse(provider.base_url).is_ok_and(|own| own.origin() == url.origin())
        };
        PROVIDERS.iter().find(own).or_else(|| {
            let host = url.host_str().filter(|_| url.scheme() == "https")?;
            Self::named(match host.split('.').collect::<Vec<_>>()[..] {
                [_, "openai" | "cognitiveservices", "azure", "com"] => "azure",
                [_, "services", "ai", "azure", "com"] => "azure",
                ["bedrock-runtime", _, "amazonaws", "com"] => "bedrock",
                ["open", "bigmodel", "cn"] => "zai",
                ["api", "kimi", "com"] => "kimi",
                ["api", "stepfun", "com"] => "stepfun",
                ["dashscope", "aliyuncs", "com"] => "alibaba",
                _ => return None,
            })
        })
    }

    /// The company, which `minimax` and `minimax-cn` share.
    pub(crate) fn vendor(&self) -> &'static str {
        self.id().split('-').next().unwrap_or_default()
    }
}
