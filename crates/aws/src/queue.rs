//! The interruption queue.

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use spotlevel_engine::cloud::{CloudError, CloudResult, Message, Receipt};

use super::{
    Aws,
    clients::LONG_POLL,
    error::{During, unreadable},
};

pub(super) const GET_URL: &str = "sqs:GetQueueUrl";
pub(super) const RECEIVE: &str = "sqs:ReceiveMessage";
pub(super) const DELETE: &str = "sqs:DeleteMessage";
const BATCH: u8 = 10;
/// Short, so that a warning taken by a leader that then dies reaches the next one within its two minutes.
const HIDDEN_SECONDS: i32 = 20;

pub(super) async fn receive(aws: &Aws, queue: &str) -> CloudResult<Vec<Message>> {
    let request = aws
        .sqs
        .receive_message()
        .queue_url(url(aws, queue).await?)
        .max_number_of_messages(BATCH.into())
        .wait_time_seconds(LONG_POLL.as_secs() as i32)
        .visibility_timeout(HIDDEN_SECONDS);
    let messages = request.send().await.during(RECEIVE)?.messages.unwrap_or_default();
    let message = |it: aws_sdk_sqs::types::Message| {
        Some(Message { receipt: Receipt(it.receipt_handle?), body: it.body.unwrap_or_default() })
    };
    Ok(messages.into_iter().filter_map(message).collect())
}

pub(super) async fn acknowledge(aws: &Aws, queue: &str, receipts: &[Receipt]) -> CloudResult<()> {
    let entry = |(position, receipt): (usize, &Receipt)| {
        let entry = DeleteMessageBatchRequestEntry::builder().id(position.to_string());
        entry.receipt_handle(&receipt.0).build().expect("every part of the entry is set")
    };
    for batch in receipts.chunks(BATCH.into()) {
        let entries = batch.iter().enumerate().map(entry).collect();
        let request =
            aws.sqs.delete_message_batch().queue_url(url(aws, queue).await?).set_entries(Some(entries));
        let reply = request.send().await.during(DELETE)?;
        // A receipt that has expired is no failure: its message comes round again with a new one.
        if let Some(failure) = reply.failed().iter().find(|it| it.code() != "ReceiptHandleIsInvalid") {
            return Err(CloudError::new(DELETE, failure.code(), failure.message().unwrap_or_default()));
        }
    }
    Ok(())
}

pub(super) fn is_url(queue: &str) -> bool {
    queue.contains("://")
}

pub(super) async fn url(aws: &Aws, queue: &str) -> CloudResult<String> {
    if is_url(queue) {
        return Ok(queue.to_owned());
    }
    if let Some(url) = aws.queue_urls.lock().await.get(queue) {
        return Ok(url.clone());
    }
    let reply = aws.sqs.get_queue_url().queue_name(queue).send().await.during(GET_URL)?;
    let url = reply.queue_url.ok_or_else(|| unreadable(GET_URL, "it has no URL"))?;
    aws.queue_urls.lock().await.insert(queue.to_owned(), url.clone());
    Ok(url)
}
