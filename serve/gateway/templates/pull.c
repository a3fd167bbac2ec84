#include "serve/gateway/templates/pull.h"

#include "image/oci/oci.h"
#include "serve/gateway/templates/stored.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/build/host_route.h"
#include "vm/build/import.h"

#define SCHEME "docker://"

/* With the scheme, even a bare name is a registry's. */
static char *reference_of(const cJSON *request)
{
	const char *image = text_at(request, "fromImage");

	return xasprintf("%s%s", skip_prefix(image, SCHEME) ? "" : SCHEME, image);
}

/* Leaves it empty if there is none. Google's registries take a service account as a password. */
static bool read_login(const cJSON *request, struct buf *login, struct err *err)
{
	const cJSON *registry = json_get(request, "fromImageRegistry");
	const char *type = text_at(registry, "type");
	bool is_google = type && streq(type, "gcp");
	const char *user = is_google ? "_json_key" : text_at(registry, "username");
	const char *password = text_at(registry, is_google ? "serviceAccountJson" : "password");

	if (!registry)
		return true;
	if (!user || !password) {
		err_set(err, ERR_INVALID,
			"esq logs in to a registry only with a user and a password");
		return err_hint(err, "for AWS, give the user AWS and what "
				     "`aws ecr get-login-password` prints");
	}

	AUTO(free) char *both = xasprintf("%s:%s", user, password);

	base64_encode(login, both, strlen(both));
	return true;
}

bool pull_check(const cJSON *request, struct err *err)
{
	AUTO(free) char *text = reference_of(request);
	AUTO(buf_release) struct buf login = { 0 };
	struct oci_reference reference;

	if (oci_reference_parse(text, &reference))
		return read_login(request, &login, err);
	err_set(err, ERR_INVALID, "'%.200s' is not the name of a container image",
		text_at(request, "fromImage"));
	return err_hint(err, "write [REGISTRY/]NAME[:TAG]");
}

static void forget_oldest(const struct store *store)
{
	AUTO(free) char *dir = path_join(store->state, "images");
	AUTO(strlist_release) struct strlist entries = { 0 };

	store_list(dir, &entries, &(struct err){ 0 });
	while (entries.count > PULLED_IMAGES_KEPT) {
		size_t oldest = 0;

		for (size_t i = 1; i < entries.count; i++)
			if (store_last_use(entries.items[i]) <
			    store_last_use(entries.items[oldest]))
				oldest = i;
		store_remove(entries.items[oldest], false, &(struct err){ 0 });
		strlist_remove(&entries, oldest);
	}
}

static struct image *import(const struct store *store, const struct vm_options *options,
			    const char *text, bool afresh, struct err *err)
{
	AUTO(free) char *entry =
		afresh ? import_image(store, options, text, NULL, true, err) : NULL;

	if (afresh && !entry)
		return NULL;
	return import_open(store, options, text, err);
}

struct image *pull_image(const struct store *store, const struct vm_options *options,
			 const cJSON *request, struct err *err)
{
	AUTO(free) char *text = reference_of(request);
	AUTO(strlist_release) struct strlist allowed = { 0 };
	AUTO(buf_release) struct buf login = { 0 };
	AUTO(host_route_release) struct host_route route = HOST_ROUTE_INIT;
	struct network_options network = options->network;
	struct store borrowed = store_choosing(store, text);
	struct err refusal = { 0 };

	strlist_add_all(&allowed, network.allow);

	/* A company's proxy resolves the names, so esq could not tell which are public. */
	if (!given_or_env(network.upstream_proxy, "ESQ_UPSTREAM_PROXY"))
		strlist_add(&allowed, "public");
	network.allow = strlist_vector(&allowed);
	if (!read_login(request, &login, err) || !host_route_open(&route, &network, err))
		return NULL;

	const struct pull_terms terms = { login.data, options->disk_mib * MIB, host_route_take,
					  &route };

	borrowed.pull_terms = &terms;

	struct image *image =
		import(&borrowed, options, text, cJSON_IsTrue(json_get(request, "force")), err);

	if (!image && !network_all_succeeded(route.network, &refusal))
		err_hint(err,
			 "%.300s; a registry with no public address needs the operator's "
			 "`esq gateway --allow`",
			 refusal.message);
	forget_oldest(store);
	return image;
}
