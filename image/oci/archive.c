/* Container images in files: the OCI layout, and what `docker save` wrote before Docker 25. */
#include "image/oci/oci.h"

#include <sys/stat.h>

#include "image/sha256.h"
#include "image/store.h"
#include "image/tar_member.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_MEMBERS 10000

static char *plain_file(const char *dir, const char *name, struct err *err)
{
	AUTO(free) char *path = name && !path_climbs(name) ? path_join(dir, name) : NULL;
	struct stat st;

	if (path && stat(path, &st) == 0 && S_ISREG(st.st_mode))
		return take_ptr(&path);
	err_set(err, ERR_INVALID, "it lacks its %.200s", name ? name : "parts' names");
	return NULL;
}

static cJSON *read_json(const char *dir, const char *name, struct err *err)
{
	AUTO(free) char *path = plain_file(dir, name, err);

	return path ? json_read_file(path, OCI_MAX_JSON, err) : NULL;
}

static char *fetch_blob(void *dir, const char *hex, uint64_t size, bool is_manifest,
			struct err *err)
{
	AUTO(free) char *name = path_join("blobs/sha256", hex);
	AUTO(free) char *path = plain_file(dir, name, err);

	(void)size;
	(void)is_manifest;
	return path && sha256_verify(path, hex, name, err) ? take_ptr(&path) : NULL;
}

/* The config has each layer's hash. Tools that compress a layer put the new hash in its name. */
static bool add_docker_layer(const struct oci_image *image, const char *dir, const char *name,
			     const cJSON *digest, struct err *err)
{
	AUTO(free) char *path = plain_file(dir, name, err);
	const char *expected = oci_digest_hex(json_string(digest));
	struct sha256 found;

	if (!path || !sha256_file(path, &found, err))
		return false;
	if (!strstr(name, found.hex) && !(expected && streq(expected, found.hex)))
		return err_set(err, ERR_INVALID, "%.200s has the wrong SHA-256", name);
	return oci_add_layer(image, path, err);
}

static bool holds_hash(const char *name)
{
	while (*name && strspn(name, "0123456789abcdef") < sizeof(struct sha256) - 1)
		name++;
	return *name;
}

/* Docker names it by its hash. Some tools call it config.json, and then nothing vouches for it. */
static cJSON *read_docker_config(const char *dir, const char *name, struct err *err)
{
	AUTO(free) char *path = plain_file(dir, name, err);
	struct sha256 found;

	if (!path || !sha256_file(path, &found, err))
		return NULL;
	if (strstr(name, found.hex) || !holds_hash(name))
		return json_read_file(path, OCI_MAX_JSON, err);
	err_set(err, ERR_INVALID, "its config, %.200s, has the wrong SHA-256", name);
	return NULL;
}

static bool load_docker_folder(const struct oci_image *image, const char *dir, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *images = read_json(dir, "manifest.json", err);

	if (!images)
		return false;
	if (!cJSON_IsArray(images) || cJSON_GetArraySize(images) != 1) {
		err_set(err, ERR_INVALID, "its manifest.json does not list exactly one image");
		return err_hint(err, "save one image to an archive of its own");
	}

	const cJSON *layers = json_get(images->child, "Layers");
	AUTO(cJSON_Delete) cJSON *config =
		read_docker_config(dir, json_string(json_get(images->child, "Config")), err);
	const cJSON *digests = json_get(json_get(config, "rootfs"), "diff_ids");
	const cJSON *layer;

	if (!config || !oci_apply_config(image, config, err))
		return false;
	cJSON_ArrayForEach(layer, layers)
		if (!add_docker_layer(image, dir, json_string(layer),
				      cJSON_GetArrayItem(digests, (int)image->layers->count), err))
			return false;
	return true;
}

bool oci_load_folder(const struct oci_image *image, const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, "index.json");
	AUTO(free) char *context = xstrdup(dir);

	if (!path_exists(path))
		return load_docker_folder(image, dir, err);

	AUTO(cJSON_Delete) cJSON *index = read_json(dir, "index.json", err);

	return index && oci_resolve(image, index, &(struct oci_blobs){ fetch_blob, context }, err);
}

/* A layer that occurs twice is a link, from the top or from one folder down. */
static void link_twins(const char *dir, const struct strlist *links)
{
	for (size_t i = 0; i + 1 < links->count; i += 2) {
		const char *below = skip_prefix(links->items[i + 1], "../");
		AUTO(free) char *path = path_join(dir, links->items[i] + 1);
		AUTO(free) char *parent = path_parent(path);
		struct err ignored = { 0 };
		AUTO(free) char *twin =
			plain_file(dir, below ? below : links->items[i + 1], &ignored);

		/* A link that is needed and fails is reported as a missing part. */
		if (twin && make_dirs(parent, &ignored))
			store_share_file(twin, path, &ignored);
	}
}

static bool unpack_archive(const char *dir, int fd, const char *shown, struct strlist *links,
			   struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = tar_open_file(fd, shown, err);
	AUTO(tar_member_release) struct tar_member member = { 0 };
	uint64_t room = OCI_MAX_BYTES;

	for (int count = 0; reader && tar_next(reader, shown, NULL, &member, err); count++) {
		if (member.record.type == UNPACK_END)
			return true;
		if (count == MAX_MEMBERS)
			return err_set(err, ERR_INVALID, "it has more than %d parts", MAX_MEMBERS);

		AUTO(free) char *path = path_join(dir, member.path.data + 1);

		if (member.link.len)
			strlist_add_all(links, STRINGS(member.path.data, member.link.data));
		if (member.record.type == UNPACK_FILE &&
		    !unpack_to_file(reader, path, 0600, &room, shown, err))
			break;
	}
	return false;
}

bool oci_load_archive(const struct oci_image *image, int fd, const char *shown, struct err *err)
{
	AUTO(strlist_release) struct strlist links = { 0 };

	if (!unpack_archive(image->scratch, fd, shown, &links, err))
		return false;
	link_twins(image->scratch, &links);
	return oci_load_folder(image, image->scratch, err);
}
