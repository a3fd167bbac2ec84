/* A URL of ADD. The host fetches it, so that no image needs a client, but by the guest's rules. */
#include "vm/build/builder.h"

#include "image/fetch/download.h"
#include "util/files.h"
#include "vm/build/host_route.h"

static bool fetch(const struct builder *builder, struct download download, const char *path,
		  struct err *err)
{
	AUTO(host_route_release) struct host_route route = HOST_ROUTE_INIT;
	struct err refusal = { 0 };

	if (!host_route_open(&route, &builder->network, err))
		return false;
	download.adjust = host_route_take;
	download.context = &route;
	return download_file(&download, path, err) ||
	       (!network_all_succeeded(route.network, &refusal) &&
		err_hint(err, "%.300s; --allow lets the build reach more", refusal.message));
}

/* The last name in the URL's path, if that can be a file's. */
static char *file_name(const char *url)
{
	AUTO(free) char *bare = url_without_secrets(url);
	const char *path = strchr(strstr(bare, "://") + strlen("://"), '/');
	const char *name = path ? path_name(path) : "";

	return xstrdup(name[strspn(name, ".")] ? name : "download");
}

char *builder_download(struct builder *builder, const char *url, const char *sha256,
		       struct err *err)
{
	AUTO(free) char *wanted = xasprintf("%s %s", url, sha256 ? sha256 : "");
	AUTO(free) char *dir =
		path_join(builder->workshop, short_digest(wanted, strlen(wanted)).text);
	AUTO(free) char *name = file_name(url);
	AUTO(free) char *path = path_join(dir, name);

	/* A build ends at its first failure, so a file that is there is whole. */
	if (path_exists(path) ||
	    (make_dirs(dir, err) &&
	     fetch(builder, (struct download){ url, name, .sha256 = sha256 }, path, err)))
		return take_ptr(&path);
	return NULL;
}
