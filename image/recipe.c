#include "image/recipe.h"

#include <ctype.h>

#include "image/sha256.h"
#include "util/files.h"
#include "util/text.h"

#define IDENTITY_SCHEMA 1
#define KEY_DIGITS 16
#define MAX_PACKAGES 64
#define MAX_PACKAGE_NAME 64
#define MAX_SCRIPT MIB
#define MAX_KEY MIB
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SEPARATORS ", \t\r\n"

void recipe_release(struct recipe *recipe)
{
	free(recipe->image);
	strlist_release(&recipe->packages);
	free(recipe->mirror);
	free(recipe->key_name);
	buf_release(&recipe->key);
	buf_release(&recipe->script);
	strlist_release(&recipe->allow);
	*recipe = (struct recipe){ 0 };
}

/* apt takes a final - as an order to remove the package. */
static bool is_package_name(const char *name)
{
	size_t len = strspn(name, LOWER_AND_DIGITS "+._-");

	return !name[len] && len <= MAX_PACKAGE_NAME && isalnum((unsigned char)name[0]) &&
	       name[len - 1] != '-';
}

static bool add_packages(struct strlist *packages, const char *list, struct err *err)
{
	while (list += strspn(list, SEPARATORS), *list) {
		AUTO(free) char *name = xstrndup(list, strcspn(list, SEPARATORS));

		if (!is_package_name(name)) {
			err_set(err, ERR_INVALID, "'%.100s' cannot be a package's name", name);
			return err_hint(err,
					"give lower-case names with commas between: git,nodejs");
		}
		list += strlen(name);
		strlist_add_owned(packages, take_ptr(&name));
	}
	strlist_sort_unique(packages);
	if (packages->count > MAX_PACKAGES)
		return err_set(err, ERR_INVALID, "no more than %d packages can be named",
			       MAX_PACKAGES);
	return true;
}

/* It is written into the image's own settings, so it may hold no secret and no syntax. */
static bool set_mirror(struct recipe *recipe, const char *url, struct err *err)
{
	const char *host = skip_prefix(url, "https://");
	size_t len = strlen(url);

	if (!host)
		host = skip_prefix(url, "http://");
	if (!host || !*host || *host == '/' || url[strspn(url, LETTERS_AND_DIGITS "-._~:/%+[]")]) {
		err_set(err, ERR_INVALID,
			"--mirror takes an http or https address with no user, password or query");
		return err_hint(err, "for example: --mirror https://mirror.example.org/alpine");
	}
	while (url[len - 1] == '/')
		len--;
	free(recipe->mirror);
	recipe->mirror = xstrndup(url, len);
	return true;
}

bool recipe_options_given(const struct recipe_options *options)
{
	return (options->packages && *options->packages) || options->mirror ||
	       options->mirror_key || options->script;
}

bool recipe_take_mirror(struct recipe *recipe, const struct recipe_options *options,
			struct err *err)
{
	if (options->mirror && !set_mirror(recipe, options->mirror, err))
		return false;
	if (!options->mirror_key)
		return true;
	free(recipe->key_name);
	recipe->key_name = xstrdup(path_name(options->mirror_key));
	buf_release(&recipe->key);
	return read_file(options->mirror_key, MAX_KEY, &recipe->key, err) ||
	       err_wrap(err, "--mirror-key");
}

bool recipe_from_options(struct recipe *recipe, const char *image,
			 const struct recipe_options *options, struct err *err)
{
	*recipe = (struct recipe){ .image = image ? xstrdup(image) : NULL };
	if (!recipe_options_given(options))
		return true;
	for (const char *const *list = options->packages; list && *list; list++)
		if (!add_packages(&recipe->packages, *list, err))
			return false;
	strlist_add_all(&recipe->packages, STRINGS("bash", "python3"));
	strlist_sort_unique(&recipe->packages);
	if (!recipe_take_mirror(recipe, options, err))
		return false;
	if (options->script && !read_text_file(options->script, MAX_SCRIPT, &recipe->script, err)) {
		err_hint(err, "--run takes the path of a script file");
		return err_wrap(err, "--run");
	}
	if (options->script)
		strlist_add_all(&recipe->allow, options->allow);
	return true;
}

static void add_hash(cJSON *identity, const char *key, const struct buf *content)
{
	if (content->len)
		json_add_string(identity, key, sha256_bytes(content->data, content->len).hex);
}

static void add_packages_and_mirror(cJSON *identity, const struct recipe *recipe)
{
	if (recipe->mirror)
		json_add_string(identity, "mirror", recipe->mirror);
	add_hash(identity, "mirrorKey", &recipe->key);
	if (recipe->key_name)
		json_add_string(identity, "mirrorKeyName", recipe->key_name);
	json_add_strings(identity, "packages", strlist_vector(&recipe->packages));
}

void recipe_describe(const struct recipe *recipe, cJSON *object)
{
	add_packages_and_mirror(object, recipe);
	add_hash(object, "run", &recipe->script);
}

cJSON *recipe_identity(const struct recipe *recipe, const struct image *from)
{
	cJSON *identity = cJSON_CreateObject();

	json_add_string(identity, "arch", from->arch->image_name);
	json_add_string(identity, "base", from->base.name);
	json_add_string(identity, "buildhash", from->id);
	json_add_string(identity, "distribution", from->base.distribution);
	add_packages_and_mirror(identity, recipe);
	json_add_string(identity, "quicksandAlpine", from->base.wheel_version);
	add_hash(identity, "run", &recipe->script);
	json_add_int(identity, "schema", IDENTITY_SCHEMA);
	return identity;
}

char *recipe_entry(const struct store *store, const struct recipe *recipe, const struct image *from)
{
	AUTO(cJSON_Delete) cJSON *identity = recipe_identity(recipe, from);
	AUTO(buf_release) struct buf text = { 0 };
	const char *distribution = from->base.distribution;

	json_print(&text, identity);
	return xasprintf("%s/images/%s%s%s-%s-%.*s", store->cache, from->base.name,
			 *distribution ? "-" : "", distribution, from->arch->image_name, KEY_DIGITS,
			 sha256_bytes(text.data, text.len).hex);
}

char *recipe_label(const struct recipe *recipe, const struct image *from)
{
	AUTO(free) char *packages = strlist_join(&recipe->packages, ",");

	return xasprintf("%s+%s", from->label, packages);
}

bool recipe_owns_entry(const struct store *store, const char *path)
{
	AUTO(free) char *prefix = xasprintf("%s/images/", store->cache);
	const char *name = skip_prefix(path, prefix);
	AUTO(free) char *identity = path_join(path, RECIPE_IDENTITY);

	return name && *name && *name != '.' && !strchr(name, '/') && path_exists(identity);
}

struct image *image_set_init(struct image *image, enum init_choice init)
{
	if (image && init != INIT_AUTO)
		image->own_init = init == INIT_IMAGE;
	return image;
}
