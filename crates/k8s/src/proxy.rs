//! Which proxy leads to a kubeconfig's API server.

use hyper::{Uri, http::uri::InvalidUri};
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::Kubeconfig;

/// The cluster's `proxy-url`, else `HTTPS_PROXY` unless `NO_PROXY` lists the server. kube's own choice looks in
/// `NO_PROXY` for the proxy's address, not the server's.
pub fn choose(file: &Kubeconfig, context: Option<&String>, server: &Uri) -> Result<Option<Uri>, InvalidUri> {
    let own = || {
        let name = context.or(file.current_context.as_ref())?;
        let context = file.contexts.iter().find(|it| it.name == *name)?.context.as_ref()?;
        let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
        cluster.proxy_url.clone().filter(|url| !url.is_empty())
    };
    let from_environment = || {
        let (proxy, exempt) = (variable("HTTPS_PROXY")?, variable("NO_PROXY").unwrap_or_default());
        Matcher::builder().https(&proxy).no(exempt).build().intercept(server).map(|_| proxy)
    };
    let with_scheme = |url: String| if url.contains("://") { url } else { format!("http://{url}") };
    own().or_else(from_environment).map(|url| with_scheme(url).parse()).transpose()
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_lowercase()].into_iter();
    spellings.filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}
