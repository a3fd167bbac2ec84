/* Requests for a server in the guest: which of their headers it sees. */
#include <strings.h>

#include "serve/gateway/gateway.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/relay.h"
#include "serve/gateway/routes.h"
#include "util/text.h"
#include "vm/net/proxy/http.h"

#define PORT_MARK "${PORT}"

/* A guest's own server may use these names too, so it is the value that decides. */
static bool is_our_secret(const struct header *header, const char *sandbox)
{
	const char *value = header->value;

	if (!http_name_in(header->name,
			  STRINGS("x-api-key", "x-access-token", "x-esq-key", "authorization")))
		return false;
	if (strncasecmp(value, "Bearer ", strlen("Bearer ")) == 0)
		value += strlen("Bearer ");

	AUTO(free) char *key = key_identify(value);

	return key || token_is(value, "envd", sandbox) || token_is(value, "traffic", sandbox);
}

static bool stays_here(const struct request *request, const struct header *header)
{
	return http_name_in(header->name,
			    STRINGS("host", "content-length", "expect", "x-forwarded-host",
				    "x-forwarded-proto", "e2b-sandbox-id", "e2b-sandbox-port",
				    "e2b-traffic-access-token")) ||
	       http_is_hop_field(&(struct http_head){ 0 }, header->name) ||
	       headers_list(&request->headers, "Connection", header->name) ||
	       is_our_secret(header, call_of(request)->record.id);
}

static char *masked_host(const char *mask, uint16_t port)
{
	struct buf host = { 0 };

	for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK))
		buf_printf(&host, "%.*s%u", (int)(mark - mask), mask, port);
	buf_add_str(&host, mask);
	return buf_detach(&host);
}

bool gateway_guest_port(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);
	const struct headers *headers = &request->headers;
	const char *mask = json_string(json_get(call->record.network, "maskRequestHost"));
	const char *host = headers_get(headers, "Host");
	AUTO(strlist_release) struct strlist fields = { 0 };

	if (!host)
		return err_set(err, ERR_INVALID, "send one Host");
	strlist_add(&fields, "Host");
	strlist_add_owned(&fields, mask && *mask ? masked_host(mask, call->port) : xstrdup(host));
	strlist_add_all(&fields, STRINGS("X-Forwarded-Host", host, "X-Forwarded-Proto",
					 gateway.tls_certificate ? "https" : "http"));
	for (const struct header *each = headers->items; each < headers->items + headers->count;
	     each++)
		if (!stays_here(request, each))
			strlist_add_all(&fields, STRINGS(each->name, each->value));
	return relay_to_port(request, &fields, err);
}
