#include "serve/gateway/kubernetes/store_relay.h"

#include <pthread.h>
#include <stdio.h>

#include "image/portable/manifest.h"
#include "image/portable/parts.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/grant.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/records.h"
#include "serve/http/listener.h"
#include "serve/http/router.h"
#include "util/files.h"
#include "vm/net/ports/sockets.h"

/* A manifest of this size describes over 200 GiB. */
#define OBJECT_MAX_BYTES UPLOAD_PIECE_BYTES

/* An export or an import makes 8 at a time, and each may hold an object in memory. */
#define REQUESTS_PER_GRANT 16

/* A grant for each request under way. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strlist under_way;

/* The cause, which names the operator's bucket, is for the log. */
static bool store_failed(struct request *request, struct err *err)
{
	if (err->kind == ERR_NOT_FOUND)
		return err_set(err, ERR_NOT_FOUND, "there is no such object");
	report_warning("%s", err->message);
	return request_refuse(request, 424, err, "the store has failed");
}

static bool get_object(struct request *request, struct err *err)
{
	return objects_get(bucket, request->context, OBJECT_MAX_BYTES, &request->reply.body, err) ||
	       store_failed(request, err);
}

static bool look_for_object(struct request *request, struct err *err)
{
	bool has;

	if (!objects_has(bucket, request->context, &has, err))
		return store_failed(request, err);
	return has || err_set(err, ERR_NOT_FOUND, "there is no such object");
}

/* Nothing is replaced, and nothing is taken that would spoil other exports or stop the collector.
 */
static bool put_object(struct request *request, struct err *err)
{
	const struct buf *body = &request->body;
	bool is_manifest = streq(request->segments.items[1], PORTABLE_MANIFESTS), has;
	AUTO(cJSON_Delete) cJSON *manifest =
		is_manifest ? manifest_parse(buf_str(body), body->len, err) : NULL;

	if (request->body_too_large)
		return request_refuse(request, 413, err, "the object is too large");
	if ((is_manifest && !manifest) || (streq(request->segments.items[1], PARTS_FOLDER) &&
					   !part_check(request->segments.items[2], body, err)))
		return false;
	return (objects_has(bucket, request->context, &has, err) &&
		(has || objects_put(bucket, request->context, buf_str(body), body->len, err))) ||
	       store_failed(request, err);
}

static bool delete_object(struct request *request, struct err *err)
{
	return objects_delete(bucket, request->context, err) || store_failed(request, err);
}

static bool add_listed(const struct object_info *object, void *context, struct err *err)
{
	struct request *request = context;

	(void)err;
	buf_printf(&request->reply.body,
		   "<Contents><Key>%s/%s</Key><Size>%llu</Size><LastModified>%s</LastModified>"
		   "</Contents>",
		   path_name(request->context), object->name, (unsigned long long)object->bytes,
		   format_time(object->modified).text);
	return true;
}

static bool list_objects(struct request *request, struct err *err)
{
	buf_add_str(&request->reply.body, "<ListBucketResult><IsTruncated>false</IsTruncated>");
	if (!objects_list(bucket, request->context, add_listed, request, err)) {
		buf_truncate(&request->reply.body, 0);
		return store_failed(request, err);
	}
	buf_add_str(&request->reply.body, "</ListBucketResult>");
	return true;
}

static const struct route routes[] = {
	{ "/{}/", "GET", .handler = list_objects },
	{ "/{}/{}/{}", "HEAD", .handler = look_for_object },
	{ "/{}/{}/{}", "GET", .handler = get_object },
	{ "/{}/{}/{}", "PUT", .handler = put_object, .max_body = OBJECT_MAX_BYTES },
	{ "/{}/{}/{}", "DELETE", .handler = delete_object },
	{ 0 },
};

static bool count_request(const char *grant)
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < under_way.count; i++)
		count += streq(under_way.items[i], grant);
	if (count < REQUESTS_PER_GRANT)
		strlist_add(&under_way, grant);
	pthread_mutex_unlock(&lock);
	return count < REQUESTS_PER_GRANT;
}

static void end_request(struct request *request)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < under_way.count; i++) {
		if (streq(under_way.items[i], request->segments.items[0])) {
			strlist_remove(&under_way, i);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	free(request->context);
}

/* The request's context becomes the key of its object, or of the folder to list. */
static const struct route *admit(struct request *request, struct err *err)
{
	const struct route *route = route_match(routes, request, err);
	const char *prefix = strlist_get_env(&request->query, "prefix");
	char *const *segments = request->segments.items;
	struct grant grant;

	if (!route)
		return NULL;

	const char *name = route == routes ? NULL : segments[2];
	const char *given = name ? segments[1] : prefix ? prefix : "";
	AUTO(free) char *folder = xstrndup(given, strcspn(given, name ? "" : "/"));

	if (!grant_parse(segments[0], unix_ms(), &grant) || (name && strchr(name, '/')) ||
	    !grant_allows(&grant, request->method, folder, name)) {
		request_refuse(request, 403, err, "the grant does not allow that");
		return NULL;
	}
	if (!count_request(segments[0])) {
		request_refuse(request, 429, err, "the grant has too many requests under way");
		return NULL;
	}
	request->context = xasprintf("%s/%s%s%s", grant.folder.text, folder, name ? "/" : "",
				     name ? name : "");
	request->on_end = end_request;
	return request_let_in(request, err) ? route : NULL;
}

bool store_relay_start(struct err *err)
{
	static struct listener *listener;
	struct port_spec place = { .host_port = STORE_PORT };

	snprintf(place.host, sizeof(place.host), "%s", gateway.cluster.address);

	int socket = port_listen(&place, err);

	return socket >= 0 && (listener = listener_start((struct site){ .find_route = admit },
							 socket, false, err));
}
