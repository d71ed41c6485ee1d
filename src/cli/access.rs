//! The `access` command, which says who may do what in a cluster.

use brokerkeeper_aws::Access;
use brokerkeeper_aws::client::Session;
use brokerkeeper_core::resource::{Location, Place};
use brokerkeeper_core::text::{joined, printable};
use brokerkeeper_kinds::msk::user::access::{Answer, Authorizer, Question};
use brokerkeeper_kinds::msk::user::acl::{ANY, EVERYBODY, GROUP, TOPIC};
use serde_json::json;

use super::args::{AccessArgs, Options, Output};
use super::{Exit, Failure, print, print_json};

pub async fn run(args: AccessArgs, options: &Options) -> Result<Exit, Failure> {
    let AccessArgs { cluster, topic, group, principal, host, login } = args;
    let place = Place { region: Location::of(&cluster).map(|location| location.region), role: None };
    let aws = Session::from_environment(options.connection()).await.at(&place)?;
    let Access { rights, requires_acls, notices } =
        brokerkeeper_aws::access(&aws, &cluster, login.secret.as_deref()).await?;
    let question = Question {
        principal: principal.map(|name| if name.contains(':') { name } else { format!("User:{name}") }),
        resource: topic.map(|name| (TOPIC, name)).or(group.map(|name| (GROUP, name))),
        host,
    };
    let answers = Authorizer { rights: &rights, requires_acls }.answer(&question);
    if options.output() == Output::Json {
        return print_json(&json!({"access": answers, "notices": notices})).map(|()| Exit::Done);
    }
    let mut lines: Vec<_> = answers.iter().map(|answer| line(answer, &question)).collect();
    lines.extend(question.principal.iter().filter(|_| answers.is_empty()).map(|name| format!("{name} has no ACL.")));
    lines.extend(notices.iter().map(|notice| format!("notice: {notice}")));
    print(&lines.iter().map(|line| format!("{}\n", printable(line))).collect::<String>()).map(|()| Exit::Done)
}

fn line(Answer { principal, resource, host, allowed }: &Answer, question: &Question) -> String {
    let who = if principal == EVERYBODY && question.principal.is_none() { "anybody else" } else { principal };
    let from = if host == ANY { String::new() } else { format!(" from {host}") };
    let operations = joined(allowed.iter().filter_map(|operation| json!(operation).as_str().map(str::to_owned)));
    format!("{who} on {resource}{from}: {}", if allowed.is_empty() { "nothing" } else { &operations })
}
