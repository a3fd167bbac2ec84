#include "serve/web/pages.h"

#include "image/fetch/xterm.h"
#include "serve/api/routes.h"
#include "util/text.h"

#define TOKEN_MARK "{{token}}"

extern const char web_files[];

static const char *find_web_file(const char *name, struct err *err)
{
	for (const char *at = web_files; *at;) {
		const char *text = at + strlen(at) + 1;

		if (streq(at, name))
			return text;
		at = text + strlen(text) + 1;
	}
	err_set(err, ERR_NOT_FOUND, "there is no such route");
	return NULL;
}

static const char *media_type(const char *name)
{
	static const char *const types[][2] = {
		{ ".html", "text/html; charset=utf-8" },
		{ ".css", "text/css; charset=utf-8" },
		{ "js", "text/javascript; charset=utf-8" },
		{ ".svg", "image/svg+xml" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (has_suffix(name, types[i][0]))
			return types[i][1];
	return "text/plain; charset=utf-8";
}

static bool reply_file(struct request *request, const char *name, const char *text)
{
	const char *host = headers_get(&request->headers, "Host");
	bool has_terminal = streq(name, "index.html") || streq(name, "gateway.html");

	/* Some browsers do not count a WebSocket as 'self'. xterm.js styles inline. */
	AUTO(free) char *policy = xasprintf(
		"default-src 'none'; script-src 'self'; style-src 'self'%s; img-src 'self'; "
		"connect-src 'self' %s://%s; base-uri 'none'; frame-ancestors 'none'; "
		"form-action 'none'",
		has_terminal ? " 'unsafe-inline'" : "", request->site->tls_key ? "wss" : "ws",
		host && !host[strcspn(host, " \t;,'*")] ? host : "localhost");

	reply_header(request, "Content-Security-Policy", policy);
	reply_header(request, "Cross-Origin-Opener-Policy", "same-origin");
	reply_header(request, "Cross-Origin-Resource-Policy", "same-origin");
	reply_header(request, "Referrer-Policy", "no-referrer");
	reply_header(request, "X-Frame-Options", "DENY");
	return reply_bytes(request, media_type(name), text, strlen(text));
}

static bool reply_page(struct request *request, const char *name, const char *token,
		       struct err *err)
{
	const char *text = find_web_file(name, err);

	if (!text)
		return false;

	const char *mark = strstr(text, TOKEN_MARK);
	AUTO(free) char *page =
		xasprintf("%.*s%s%s", (int)(mark - text), text, token, mark + strlen(TOKEN_MARK));

	return reply_file(request, name, page);
}

bool route_terminal_page(struct request *request, struct err *err)
{
	return reply_page(request, "index.html", request->site->tokens->terminal, err);
}

bool route_proxy_page(struct request *request, struct err *err)
{
	return request_proxy(request, err) &&
	       reply_page(request, "proxy.html", request->site->tokens->proxy, err);
}

bool reply_web_file(struct request *request, const char *name, struct err *err)
{
	const char *text = find_web_file(name, err);

	return text && reply_file(request, name, text);
}

bool route_desktop_page(struct request *request, struct err *err)
{
	return reply_web_file(request, "desktop.html", err);
}

bool route_web_file(struct request *request, struct err *err)
{
	return reply_web_file(request, request->path + 1, err);
}

bool reply_xterm_file(struct request *request, const struct store *store, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	return xterm_read(store, request->tail, &text, err) &&
	       reply_file(request, request->tail, buf_str(&text));
}

bool route_xterm_file(struct request *request, struct err *err)
{
	return reply_xterm_file(request, vm_info(request->lease.vm)->store, err);
}

bool route_xterm_fetch(struct request *request, struct err *err)
{
	const struct store *held = vm_info(request->lease.vm)->store;
	const struct store_options options = { held->cache, held->index_url, held->wheel_dir };
	AUTO(store_close) struct store store = { 0 };

	if (!store_open(&store, &options, err))
		return false;

	/* A slow download must not hold up a revert. */
	server_release(request->server, &request->lease);
	return xterm_ensure(&store, err) && reply_json(request, cJSON_CreateObject());
}
