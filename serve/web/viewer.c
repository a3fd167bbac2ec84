#include "serve/web/viewer.h"

#include "serve/api/routes.h"
#include "serve/http/listener.h"
#include "util/text.h"

struct viewer {
	struct access_tokens tokens;
	struct listener *listener;
	char *url;
};

static bool relay(struct request *request, const char *path, const cJSON *body, struct err *err)
{
	cJSON *reply = client_request(request->site->client, request->method, path, body, err);

	return reply && reply_json(request, reply);
}

static bool relay_health(struct request *request, struct err *err)
{
	return relay(request, "/health", NULL, err);
}

/* The word goes into the line of another request. */
static bool check_word(const char *word, struct err *err)
{
	return !word[strspn(word, "0123456789abcdefghijklmnopqrstuvwxyz")] ||
	       err_set(err, ERR_NOT_FOUND, "there is no such route");
}

static bool relay_screen(struct request *request, struct err *err)
{
	AUTO(free) char *path = xasprintf(DESKTOP_ROUTE "screenshot?unless=%s", request->tail);

	return check_word(request->tail, err) && relay(request, path, NULL, err);
}

static bool relay_action(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *fields = request_json(request, err);
	AUTO(free) char *path = xasprintf(DESKTOP_ROUTE "%s", request->tail);

	return fields && check_word(request->tail, err) && relay(request, path, fields, err);
}

static const struct route routes[] = {
	{ "/", "GET", ACCESS_PAGE, ROUTE_NO_LEASE, route_desktop_page },
	{ "/assets/*", "GET", ACCESS_PAGE, ROUTE_NO_LEASE, route_web_file },
	{ "/health", "GET", ACCESS_PAGE_KEY, ROUTE_NO_LEASE, relay_health },
	{ "/screen/*", "GET", ACCESS_PAGE_KEY, ROUTE_NO_LEASE, relay_screen },
	{ "/input/*", "POST", ACCESS_PAGE_KEY, ROUTE_NO_LEASE, relay_action },
	{ 0 },
};

struct viewer *viewer_open(const struct client *client, uint16_t port, struct err *err)
{
	AUTO(close) int socket = server_reserve_port(port, err);

	if (socket < 0 || !server_listen(socket, &port, err))
		return NULL;

	AUTO(viewer_close) struct viewer *viewer = xcalloc(1, sizeof(*viewer));
	const struct site site = { routes, &viewer->tokens, .client = client };

	access_tokens_init(&viewer->tokens);
	viewer->url = xasprintf("http://127.0.0.1:%u/#key=%s", port, viewer->tokens.page_key);
	viewer->listener = listener_start(site, take_fd(&socket), false, err);
	return viewer->listener ? take_ptr(&viewer) : NULL;
}

const char *viewer_url(const struct viewer *viewer)
{
	return viewer->url;
}

void viewer_close(struct viewer *viewer)
{
	listener_stop(viewer->listener);
	free(viewer->url);
	free(viewer);
}
