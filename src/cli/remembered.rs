//! The score queries of earlier runs, kept for each account in the user's state folder.

use std::{io, path::PathBuf};

use spotlevel_engine::{
    cloud::{CloudError, Session},
    probe::Survey,
    state::QueryFile,
};

pub const NO_FOLDER: &str =
    "this run's score queries are not remembered, since there is no home folder; set XDG_STATE_HOME";

/// `None` for a user with no home. As the XDG specification says, a relative path counts as unset.
pub fn folder() -> Option<PathBuf> {
    let path = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = || path("HOME").filter(|home| home.is_dir()).map(|home| home.join(".local/state"));
    Some(path("XDG_STATE_HOME").or_else(in_home)?.join("spotlevel/score-queries"))
}

/// As [`Survey::look`], counting the queries of earlier runs and adding its own. Trouble with their file is a warning.
pub async fn look(
    survey: &mut Survey,
    session: &dyn Session,
    warnings: &mut Vec<String>,
) -> Option<CloudError> {
    let Some(folder) = folder() else { return survey.look().await };
    let path = folder.join(session.account_key().await).with_extension("json");
    let recalled = async {
        let file = QueryFile::lock(&path).await?;
        match file.read()? {
            Some(earlier) => survey.allowance().merge(earlier),
            None => warnings
                .push(format!("{} was damaged, so earlier score queries are not counted", path.display())),
        }
        io::Result::Ok(file)
    };
    let file = recalled.await;
    let error = survey.look().await;
    if let Err(cause) = file.and_then(|file| file.write(survey.allowance())) {
        warnings.push(format!(
            "score queries are not remembered in {}: {cause}; set XDG_STATE_HOME to another folder",
            path.display()
        ));
    }
    error
}
