/* Control routes for the screen, the keyboard and the pointer. */
#include "serve/api/params.h"
#include "serve/api/routes.h"
#include "util/text.h"
#include "vm/desktop/desktop.h"

static cJSON *describe_size(const struct screen *screen)
{
	cJSON *size = cJSON_CreateObject();

	json_add_int(size, "width", screen->size.width);
	json_add_int(size, "height", screen->size.height);
	return size;
}

bool route_desktop_size(struct request *request, struct err *err)
{
	AUTO(screen_release) struct screen screen = { 0 };

	return desktop_capture(request->lease.vm, &screen, err) &&
	       reply_json(request, describe_size(&screen));
}

bool route_desktop_position(struct request *request, struct err *err)
{
	struct point point;

	if (!desktop_find_pointer(request->lease.vm, &point, err))
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add_int(reply, "x", point.x);
	json_add_int(reply, "y", point.y);
	return reply_json(request, reply);
}

bool route_desktop_screenshot(struct request *request, struct err *err)
{
	const char *known = strlist_get_env(&request->query, "unless");
	AUTO(screen_release) struct screen screen = { 0 };
	AUTO(buf_release) struct buf png = { 0 };

	if (!desktop_capture(request->lease.vm, &screen, err))
		return false;

	AUTO(free) char *digest =
		xasprintf("%x%s", screen.size.width,
			  short_digest(screen.pixels.data, screen.pixels.len).text);

	if (!(known && streq(known, digest)) && !screen_to_png(&screen, &png, err))
		return false;

	cJSON *reply = describe_size(&screen);

	json_add_string(reply, "digest", digest);
	if (png.len)
		json_add_base64(reply, "png", png.data, png.len);
	return reply_json(request, reply);
}

bool route_desktop_action(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *fields = request_json(request, err);

	return fields &&
	       desktop_act(request->lease.vm, request->tail, fields, request->lease.revoked_fd,
			   request->socket, err) &&
	       reply_json(request, cJSON_CreateObject());
}
