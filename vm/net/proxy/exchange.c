#include "vm/net/proxy/exchange.h"

#include <stdio.h>
#include <strings.h>

#include "vm/net/proxy/redact.h"

bool exchange_fail(struct exchange *exchange, enum failure failure)
{
	if (!exchange->failure)
		exchange->failure = *exchange->cancelled ? FAILURE_CLOSED : failure;
	return false;
}

bool exchange_fail_because(struct exchange *exchange, enum failure failure, const char *format, ...)
{
	va_list args;

	if (!exchange->failure && !*exchange->cancelled) {
		va_start(args, format);
		vsnprintf(exchange->why.message, sizeof(exchange->why.message), format, args);
		va_end(args);
	}
	return exchange_fail(exchange, failure);
}

const struct matcher *exchange_matcher(struct exchange *exchange)
{
	if (!exchange->matcher)
		exchange->matcher = matcher_new(&exchange->secrets);
	return exchange->matcher;
}

bool exchange_flush(struct exchange *exchange)
{
	return wire_flush(exchange->wire, exchange->idle_ms) ||
	       exchange_fail(exchange, errno == ETIMEDOUT ? FAILURE_TIMEOUT : FAILURE_CLIENT_GONE);
}

static bool is_forwarded(const struct exchange *exchange, const char *name)
{
	if (http_is_hop_field(&exchange->request, name) ||
	    http_name_in(name, STRINGS("host", "content-length", "expect")))
		return false;

	/* Secrets can be found only in bytes that are not compressed. */
	return !exchange->secrets.count ||
	       !http_name_in(name, STRINGS("accept-encoding", "sec-websocket-extensions"));
}

void exchange_request_fields(struct exchange *exchange, struct strlist *lines)
{
	const struct credential *credential = &exchange->rule->credential;

	for (size_t i = 0; i < exchange->request.field_count; i++) {
		const struct http_field *field = &exchange->request.fields[i];

		if (exchange->own_secret.count &&
		    strcasecmp(field->name, credential->header) == 0) {
			strlist_printf(lines, "%s: %s%s", field->name, credential->prefix,
				       exchange->own_secret.items[0]);
			exchange->credential_injected = true;
		} else if (is_forwarded(exchange, field->name)) {
			strlist_printf(lines, "%s: %s", field->name, field->value);
		}
	}
}

static bool is_returned(struct exchange *exchange, const struct http_head *response,
			const char *name)
{
	if (http_is_hop_field(response, name) || strcasecmp(name, "content-length") == 0 ||
	    matcher_occurs_in(exchange_matcher(exchange), name))
		return false;
	return !exchange->secrets.count || strcasecmp(name, "content-encoding") != 0;
}

static void queue_redacted(struct exchange *exchange, const char *text)
{
	redact(exchange_matcher(exchange), text, strlen(text), &exchange->wire->out);
}

void exchange_begin_response(struct exchange *exchange, const struct http_head *response)
{
	struct buf *out = &exchange->wire->out;

	exchange->status = response->status;
	buf_printf(out, "HTTP/1.1 %d ", response->status);
	queue_redacted(exchange, response->phrase);
	buf_add_str(out, "\r\n");
	for (size_t i = 0; i < response->field_count; i++) {
		const struct http_field *field = &response->fields[i];

		if (!is_returned(exchange, response, field->name))
			continue;
		buf_printf(out, "%s: ", field->name);
		queue_redacted(exchange, field->value);
		buf_add_str(out, "\r\n");
	}
}

char *exchange_explain(struct exchange *exchange)
{
	const struct err *why = &exchange->why;
	AUTO(free)
	char *text = xasprintf("esq: %s%s%s", why->message, *why->hint ? "; " : "", why->hint);
	AUTO(buf_release) struct buf clean = { 0 };
	struct buf line = { 0 };

	/* Only a cause that came from a server can hold a secret. Others quote the guest's guesses.
	 */
	if (failure_info(exchange->failure)->status >= 500)
		redact(exchange_matcher(exchange), text, strlen(text), &clean);
	else
		buf_add_str(&clean, text);
	text_add_one_line(&line, buf_str(&clean));
	return buf_detach(&line);
}

void exchange_refuse(struct exchange *exchange)
{
	const struct failure_info *info = failure_info(exchange->failure);
	const char *method = exchange->request.method ? exchange->request.method : "";
	AUTO(free) char *line = exchange_explain(exchange);
	AUTO(free) char *body = xasprintf("%d %s\n%s\n", info->status, info->phrase, line);

	/* Of a refused CONNECT, most clients show the status line and nothing else. */
	buf_printf(&exchange->wire->out,
		   "HTTP/1.1 %d %s (%s)\r\n"
		   "Content-Type: text/plain; charset=utf-8\r\n"
		   "Content-Length: %zu\r\n"
		   "Connection: close\r\n\r\n%s",
		   info->status, info->phrase, line, strlen(body),
		   streq(method, "HEAD") ? "" : body);
	exchange->status = info->status;
}

void exchange_release(struct exchange *exchange)
{
	http_head_release(&exchange->request);
	auto_matcher_free(&exchange->matcher);
	secrets_release(&exchange->secrets);
	secrets_release(&exchange->own_secret);
	policy_release(exchange->policy);
	free(exchange->target);
	free(exchange->path);
}
