//! What may be written and what is hidden before any rule.

use std::path::{Path, PathBuf};

use anyhow::Result;
use talaria_protocol::{Access, Paths};

use super::{repository, resolve};
use crate::home::{Home, Root};
use crate::sources::PROJECT_FILES;

const TEMPORARY: &[&str] = &["/tmp", "/var/tmp"];
/// In the user's home, each with the program that uses it.
const CACHES: &[(&str, &str)] = &[
    (if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" }, "sh"),
    (".cache", "uv"),
    (".npm", "npm"),
    (".cargo/registry", "cargo"),
    (".cargo/git", "cargo"),
    ("go/pkg", "go"),
    (".m2/repository", "mvn"),
    (".gradle/caches", "gradle"),
    (".local/share/pnpm/store", "pnpm"),
    (".yarn/berry/cache", "yarn"),
    (".bun/install/cache", "bun"),
];
/// In the user's home: keys, cloud credentials, and what other programs keep of logins.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".aliyun",
    ".tccli",
    ".docker",
    ".netrc",
    ".git-credentials",
    ".pgpass",
    ".my.cnf",
    ".pypirc",
    ".password-store",
    ".vault-token",
    ".modal.toml",
    ".terraform.d/credentials.tfrc.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/rclone",
    ".config/op",
    ".config/daytona",
    ".config/google-chrome",
    ".config/chromium",
    ".mozilla",
    ".local/share/keyrings",
    "Library/Keychains",
    "Library/Cookies",
    ".bash_history",
    ".zsh_history",
    ".hermes",
    ".claude",
    ".claude.json",
    ".codex",
    DESKTOP_APP,
];
/// It holds keys that have all of the owner's rights.
const DESKTOP_APP: &str = ".talaria-desktop";
/// In the user's home: what is run outside the sandbox without being asked for.
const STARTUP: &[&str] = &[
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".gitconfig",
    ".npmrc",
    ".vimrc",
    ".tmux.conf",
    ".xprofile",
    ".xinitrc",
    ".pam_environment",
    ".config",
    ".local",
    ".cargo",
    ".rustup",
    "bin",
    "Library/LaunchAgents",
];
const SYSTEM: &[&str] = &["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot", "/dev", "/proc", "/sys", "/run"];
/// In a workspace, beside the instruction files.
const RUN_BY_THE_USER: &[&str] = &[".envrc", ".vscode/tasks.json"];
/// In each home.
const SEALED: &[&str] = &[
    ".env",
    "logins.json",
    talaria_server::keys::FILE,
    "webhook_subscriptions.json",
    "talaria.db",
    "talaria.db-wal",
    "talaria.db-shm",
    "talaria.db-journal",
    "locks",
    talaria_store::BACKUPS,
    crate::features::browser::FOLDER,
    crate::features::mcp::FOLDER,
    "outbox",
    "snapshots",
    crate::features::vault::CACHE,
];

pub struct Places {
    pub paths: Paths,
    pub sealed: Vec<PathBuf>,
    pub obeyed: Vec<PathBuf>,
}

pub fn of(home: &Home, workspace: &Path) -> Result<Places> {
    // A place that cannot be resolved, as behind a folder that is closed to us, keeps its plain name.
    let real = |path: &Path| resolve(workspace, path).unwrap_or_else(|_| workspace.join(path));
    // A symlink is protected along with what it leads to, or it could be pointed elsewhere.
    let below = |folder: &Path, names: &[&str]| -> Vec<PathBuf> {
        let named = names.iter().map(|name| folder.join(name));
        let link =
            |path: &Path| Some(real(path.parent()?).join(path.file_name()?)).filter(|_| path.is_symlink());
        named.flat_map(|path| link(&path).into_iter().chain([real(&path)])).collect()
    };
    let user = std::env::home_dir().map(|user| real(&user));
    let of_user = |names| user.iter().flat_map(|user| below(user, names)).collect::<Vec<_>>();
    let variable = |name| {
        std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute()).map(|path| real(&path))
    };
    let (root, workspace) = (Root::find()?, real(workspace));

    let mut paths = Paths::default();
    TEMPORARY
        .iter()
        .map(|folder| real(folder.as_ref()))
        .chain(variable("TMPDIR"))
        .filter(|folder| folder.is_dir())
        .for_each(|folder| paths.raise(&folder, Access::Write));
    user.iter().for_each(|user| paths.lower(user, Access::Read));
    paths.raise(&workspace, Access::Write);
    let git = repository::folder(&workspace, user.as_deref());
    let by_git = git.as_deref().map(repository::obeyed).unwrap_or_default();
    // A commit from a subfolder or a worktree writes there, though it is outside the workspace.
    if let Some(git) = git.filter(|git| !git.starts_with(&workspace)) {
        paths.raise(&git, Access::Write);
        by_git.iter().for_each(|path| paths.lower(path, Access::Read));
    }
    let program = std::env::current_exe().ok().map(|program| real(&program));
    // To start in one of these, such as `~/.config/nvim`, is to ask for work there.
    let fixed = [of_user(STARTUP), below(Path::new("/"), SYSTEM), Vec::from_iter(program)].concat();
    fixed.iter().filter(|path| !workspace.starts_with(path)).for_each(|path| paths.lower(path, Access::Read));
    // A command that worked in the home may have left a symlink in a cache's place, so none is followed.
    let caches = user.iter().flat_map(|user| caches(user)).filter(|cache| real(cache) == *cache);
    // The slash at the end has the sandbox make the folder.
    caches.chain(variable("XDG_CACHE_HOME")).for_each(|cache| paths.raise(&cache.join(""), Access::Write));

    let (own, default) = (real(&home.path), real(&root.place(crate::home::DEFAULT_PROFILE)?.path));
    let profiles = std::fs::read_dir(root.profiles())
        .into_iter()
        .flatten()
        .flatten()
        .map(|profile| real(&profile.path()));
    let homes: Vec<PathBuf> = [own.clone(), default].into_iter().chain(profiles).collect();
    // A file of the home may be a link into a folder of dotfiles.
    let linked = homes.iter().flat_map(|home| {
        below(home, &["config.yaml", "SOUL.md", "cron", "cron/jobs.json", "scripts", "plugins"])
    });
    // Workflows are obeyed later, and may be links into a project.
    let workflows = own.join(talaria_workflows::FOLDER);
    let entries = workflows.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let links = entries.chain([workflows]).filter(|path| path.is_symlink()).map(|link| real(&link));
    links.filter(|path| !workspace.starts_with(path)).for_each(|path| paths.lower(&path, Access::Read));
    let named = ["AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG"]
        .into_iter()
        .filter_map(variable);
    // Most only name a mirror, which npm should still find.
    let with_login = of_user(&[".npmrc"]).into_iter().filter(|file| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains("_auth") || text.contains("_password"))
    });
    // Under WSL, the app's folder is in the Windows user's home.
    let windows_users = std::fs::read_dir("/mnt/c/Users").into_iter().flatten().flatten();
    let hidden = of_user(CREDENTIALS)
        .into_iter()
        .chain(windows_users.map(|user| user.path().join(DESKTOP_APP)).filter(|folder| folder.exists()))
        .chain(with_login)
        .chain(named)
        .chain(homes.iter().cloned())
        .chain(linked);
    hidden
        .chain(below(Path::new("/etc"), &["shadow", "gshadow"]))
        .for_each(|path| paths.lower(&path, Access::Hidden));
    if workspace.starts_with(own.join("workspace")) {
        paths.raise(&workspace, Access::Write);
    }

    let mut sealed: Vec<PathBuf> = homes.iter().flat_map(|home| below(home, SEALED)).collect();
    // The agent's own environment holds its keys.
    sealed.push(Path::new("/proc").join(std::process::id().to_string()));
    let link = Some(workspace.join(".git")).filter(|link| link.is_file());
    let obeyed =
        [below(&workspace, PROJECT_FILES), below(&workspace, RUN_BY_THE_USER), by_git, Vec::from_iter(link)]
            .concat();
    Ok(Places { paths, sealed, obeyed })
}

impl Places {
    /// Skills can be read and run wherever they are. They are obeyed later, so writing there asks.
    pub fn add_skills(&mut self, home: &Home, external: Vec<PathBuf>, workspace: &Path) {
        let own = home.path.join("skills");
        let entries = own.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let linked = links.map(|link| link.path()).filter(|link| link.is_dir());
        let workspace = resolve(workspace, workspace).unwrap_or_else(|_| workspace.to_owned());
        // Or the link could be pointed elsewhere.
        let link = |path: &PathBuf| Some(resolve(&workspace, path.parent()?).ok()?.join(path.file_name()?));
        self.obeyed.extend(external.iter().filter(|folder| folder.is_symlink()).filter_map(link));
        for folder in
            linked.chain(external).chain([own]).filter_map(|folder| resolve(&workspace, &folder).ok())
        {
            // A private folder may hold one of skills, but is never opened whole by being named as one.
            if folder.parent().is_some_and(|parent| self.paths.access(parent) == Access::Hidden) {
                self.paths.raise(&folder, Access::Read);
            }
            // To start in one is to ask for work there.
            match workspace.starts_with(&folder) {
                true => self.obeyed.push(folder),
                false => self.paths.lower(&folder, Access::Read),
            }
        }
    }
}

/// Those that exist, and those that an installed program will want.
fn caches(user: &Path) -> Vec<PathBuf> {
    let folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let is_installed = |program: &str| folders.iter().any(|folder| folder.join(program).is_file());
    let wanted = CACHES.iter().filter(|(cache, program)| user.join(cache).is_dir() || is_installed(program));
    wanted.map(|(cache, _)| user.join(cache)).collect()
}
