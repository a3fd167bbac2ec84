#include "image/oci/oci.h"

#include "util/text.h"

#define MAX_INDEX_DEPTH 4
#define MAX_LAYERS 256
#define MAX_ENV_BYTES (128 * KIB)
#define MAX_SETTING_BYTES (4 * KIB)

static bool is_text(const cJSON *value, const char *text)
{
	return json_string(value) && streq(json_string(value), text);
}

static bool runs_on(const cJSON *platform, const struct arch *arch)
{
	return is_text(json_get(platform, "os"), "linux") &&
	       is_text(json_get(platform, "architecture"), arch->image_name);
}

static bool refuse_platform(const struct arch *arch, struct err *err)
{
	err_set(err, ERR_INVALID, "it has no image for linux/%s", arch->image_name);
	return err_hint(err, "if it is for linux/%s, give --arch %s", arch_other(arch)->image_name,
			arch_other(arch)->save_name);
}

static char *fetch(const struct oci_blobs *blobs, const cJSON *descriptor, bool is_manifest,
		   int64_t max_bytes, struct err *err)
{
	const char *hex = oci_digest_hex(json_string(json_get(descriptor, "digest")));
	int64_t size;

	if (hex && json_int(json_get(descriptor, "size"), 1, max_bytes, &size))
		return blobs->fetch(blobs->context, hex, (uint64_t)size, is_manifest, err);
	err_set(err, ERR_INVALID, "it names a part with no SHA-256 digest or an impossible size");
	return NULL;
}

static cJSON *fetch_json(const struct oci_blobs *blobs, const cJSON *descriptor, bool is_manifest,
			 struct err *err)
{
	AUTO(free) char *path = fetch(blobs, descriptor, is_manifest, OCI_MAX_JSON, err);

	return path ? json_read_file(path, OCI_MAX_JSON, err) : NULL;
}

/* An archive's index often states no platform. The image's config is checked in any case. */
static const cJSON *choose_manifest(const cJSON *manifests, const struct arch *arch,
				    struct err *err)
{
	const cJSON *item, *unstated = NULL;

	cJSON_ArrayForEach(item, manifests) {
		const cJSON *platform = json_get(item, "platform");

		if (runs_on(platform, arch))
			return item;
		if (platform)
			continue;

		const char *digest = json_string(json_get(item, "digest"));

		if (unstated && !(digest && is_text(json_get(unstated, "digest"), digest))) {
			err_set(err, ERR_INVALID, "it holds several images");
			err_hint(err, "save one image to an archive of its own");
			return NULL;
		}
		unstated = item;
	}
	if (!unstated)
		refuse_platform(arch, err);
	return unstated;
}

static bool apply_user_and_directory(const struct oci_image *image, const cJSON *settings,
				     struct err *err)
{
	const char *user = json_string(json_get(settings, "User"));
	const char *dir = json_string(json_get(settings, "WorkingDir"));

	if ((user && strlen(user) > MAX_SETTING_BYTES) || (dir && strlen(dir) > MAX_SETTING_BYTES))
		return err_set(err, ERR_INVALID, "its User or WorkingDir is longer than %s",
			       format_size(MAX_SETTING_BYTES).text);
	if (user && *user)
		*image->user = xstrdup(user);
	if (dir && *dir)
		*image->workdir = xasprintf("%s%s", *dir == '/' ? "" : "/", dir);
	return true;
}

bool oci_apply_config(const struct oci_image *image, const cJSON *config, struct err *err)
{
	const cJSON *variables = json_get(json_get(config, "config"), "Env");
	const cJSON *variable;
	size_t bytes = 0;

	if (!runs_on(config, image->arch))
		return refuse_platform(image->arch, err);
	cJSON_ArrayForEach(variable, variables) {
		const char *text = json_string(variable);

		bytes += text ? strlen(text) + sizeof(char *) : 0;
		if (bytes > MAX_ENV_BYTES)
			return err_set(err, ERR_INVALID, "its variables take more than %s",
				       format_size(MAX_ENV_BYTES).text);
		if (text && *text != '=' && strchr(text, '='))
			strlist_put_env(image->env, text);
	}
	return apply_user_and_directory(image, json_get(config, "config"), err);
}

bool oci_add_layer(const struct oci_image *image, const char *path, struct err *err)
{
	if (image->layers->count == MAX_LAYERS)
		return err_set(err, ERR_INVALID, "it has more than %d layers", MAX_LAYERS);
	return fdlist_open(image->layers, STRINGS(path), err);
}

/* Before any is fetched. No download runs past the size that is stated for it. */
static bool check_layers(const cJSON *layers, uint64_t max_bytes, struct err *err)
{
	const cJSON *layer;
	uint64_t total = 0;

	if (!cJSON_IsArray(layers))
		return err_set(err, ERR_INVALID, "its manifest is not of the OCI or Docker 2 kind");
	cJSON_ArrayForEach(layer, layers) {
		int64_t size;

		if (json_int(json_get(layer, "size"), 1, JSON_MAX_INT, &size) &&
		    (total += (uint64_t)size) > max_bytes)
			return err_set(err, ERR_INVALID, "its layers take more than %s",
				       format_size(max_bytes).text);
	}
	return true;
}

static bool read_manifest(const struct oci_image *image, const cJSON *manifest,
			  const struct oci_blobs *blobs, struct err *err)
{
	const cJSON *layers = json_get(manifest, "layers");
	const cJSON *layer;

	if (!check_layers(layers, image->terms ? image->terms->max_bytes : OCI_MAX_BYTES, err))
		return false;

	AUTO(cJSON_Delete) cJSON *config =
		fetch_json(blobs, json_get(manifest, "config"), false, err);

	if (!config || !oci_apply_config(image, config, err))
		return false;
	cJSON_ArrayForEach(layer, layers) {
		AUTO(free) char *path = fetch(blobs, layer, false, JSON_MAX_INT, err);

		if (!path || !oci_add_layer(image, path, err))
			return false;
	}
	return true;
}

bool oci_resolve(const struct oci_image *image, const cJSON *top, const struct oci_blobs *blobs,
		 struct err *err)
{
	AUTO(cJSON_Delete) cJSON *current = cJSON_Duplicate(top, true);

	for (int depth = 0; json_get(current, "manifests"); depth++) {
		if (depth == MAX_INDEX_DEPTH)
			return err_set(err, ERR_INVALID, "its indexes are nested too deeply");

		const cJSON *chosen =
			choose_manifest(json_get(current, "manifests"), image->arch, err);
		cJSON *next = chosen ? fetch_json(blobs, chosen, true, err) : NULL;

		if (!next)
			return false;
		cJSON_Delete(current);
		current = next;
	}
	return read_manifest(image, current, blobs, err);
}
