#include "image/debian/index.h"

#include <stdio.h>

#include "util/text.h"

#define MAX_CHOSEN 300
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789+.-"

/* Fields point into the index's text. Those of interest take one line each. */
struct package {
	const char *name, *essential, *priority, *depends, *pre_depends, *provides;
	const char *path, *size, *hash;
};

struct index {
	struct package *packages;
	size_t count;
	const struct package *chosen[MAX_CHOSEN];
	size_t chosen_count;
};

void debian_files_release(struct debian_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		free(files->items[i].package);
		free(files->items[i].path);
	}
	free(files->items);
}

static bool add_file(struct debian_files *files, const struct package *package, struct err *err)
{
	struct debian_file file = { 0 };

	if (!package->path || !package->size || !package->hash || !sha256_is_valid(package->hash) ||
	    !parse_uint(package->size, 1, GIB, &file.size))
		return err_set(err, ERR_INVALID, "the mirror lists a file with no size or SHA-256");
	file.package = package->name ? xstrdup(package->name) : NULL;
	file.path = xstrdup(package->path);
	memcpy(file.hash.hex, package->hash, sizeof(file.hash.hex));
	files->items = xreallocarray(files->items, files->count + 1, sizeof(file));
	files->items[files->count++] = file;
	return true;
}

bool debian_release_find(const char *release, const char *path, struct debian_files *out,
			 struct err *err)
{
	const char *section = strstr(release, "\nSHA256:");

	for (const char *line = section ? strchr(section + 1, '\n') : NULL; line && line[1] == ' ';
	     line = strchr(line + 1, '\n')) {
		AUTO(free) char *row = xstrndup(line + 1, strcspn(line + 1, "\n"));
		char hash[65], size[21], name[256];

		if (sscanf(row, "%64s %20s %255s", hash, size, name) == 3 && streq(name, path))
			return add_file(out, &(struct package){ .path = path, size, hash }, err);
	}
	return err_set(err, ERR_INVALID, "the mirror's Release file does not list %s", path);
}

static void read_field(struct package *package, const char *line)
{
	const struct {
		const char *prefix, **value;
	} fields[] = {
		{ "Essential: ", &package->essential }, { "Priority: ", &package->priority },
		{ "Depends: ", &package->depends },     { "Pre-Depends: ", &package->pre_depends },
		{ "Provides: ", &package->provides },   { "Filename: ", &package->path },
		{ "Size: ", &package->size },           { "SHA256: ", &package->hash },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (skip_prefix(line, fields[i].prefix))
			*fields[i].value = line + strlen(fields[i].prefix);
}

static void read_packages(struct index *index, char *text)
{
	size_t capacity = 0;

	for (const char *line; (line = strsep(&text, "\n"));) {
		const char *name = skip_prefix(line, "Package: ");

		if (name && index->count == capacity) {
			capacity = 2 * capacity + 64;
			index->packages =
				xreallocarray(index->packages, capacity, sizeof(*index->packages));
		}
		if (name)
			index->packages[index->count++] = (struct package){ name };
		else if (index->count)
			read_field(&index->packages[index->count - 1], line);
	}
}

static bool names(const char *list, const char *name)
{
	size_t len = strspn(list, NAME_CHARACTERS);

	return len && len == strlen(name) && strncmp(list, name, len) == 0;
}

/* The item after the next separator, or NULL. */
static const char *next_item(const char *list, const char *separators)
{
	list += strcspn(list, separators);
	return *list ? list + 1 + strspn(list + 1, " ") : NULL;
}

/* wanted points at a name in a list. */
static bool satisfies(const struct package *package, const char *wanted)
{
	size_t len = strspn(wanted, NAME_CHARACTERS);

	for (const char *item = package->provides; item; item = next_item(item, ","))
		if (strspn(item, NAME_CHARACTERS) == len && strncmp(item, wanted, len) == 0)
			return true;
	return names(wanted, package->name);
}

static bool is_met(const struct index *index, const char *alternatives)
{
	const char *end = alternatives + strcspn(alternatives, ",");

	for (const char *item = alternatives; item && item < end; item = next_item(item, "|,"))
		for (size_t i = 0; i < index->chosen_count; i++)
			if (satisfies(index->chosen[i], item))
				return true;
	return false;
}

static bool choose(struct index *index, const struct package *package, struct err *err)
{
	if (index->chosen_count == MAX_CHOSEN)
		return err_set(err, ERR_INVALID, "the mirror's base system is too large");
	index->chosen[index->chosen_count++] = package;
	return true;
}

/* For a name that only stands for others, such as awk, the one that Debian itself requires. */
static const struct package *find_provider(const struct index *index, const char *wanted)
{
	const struct package *found = NULL;

	for (size_t i = 0; i < index->count; i++) {
		const struct package *package = &index->packages[i];

		if (names(wanted, package->name))
			return package;
		if (satisfies(package, wanted) &&
		    (!found || (package->priority && streq(package->priority, "required"))))
			found = package;
	}
	return found;
}

static bool meet(struct index *index, const char *dependencies, struct err *err)
{
	for (const char *item = dependencies; item; item = next_item(item, ",")) {
		if (is_met(index, item))
			continue;

		const struct package *package = find_provider(index, item);

		if (!package)
			return err_set(err, ERR_INVALID, "the mirror lacks the package %.*s",
				       (int)strspn(item, NAME_CHARACTERS), item);
		if (!choose(index, package, err))
			return false;
	}
	return true;
}

bool debian_choose_base(char *packages, struct debian_files *out, struct err *err)
{
	struct index index = { 0 };

	read_packages(&index, packages);

	AUTO(free) struct package *all = index.packages;

	/* base-files comes first, since it makes /bin and /lib the links that they must be. */
	if (!meet(&index, "base-files, apt", err))
		return false;
	for (size_t i = 0; i < index.count; i++)
		if (all[i].essential && streq(all[i].essential, "yes") &&
		    !is_met(&index, all[i].name) && !choose(&index, &all[i], err))
			return false;
	for (size_t i = 0; i < index.chosen_count; i++)
		if (!meet(&index, index.chosen[i]->pre_depends, err) ||
		    !meet(&index, index.chosen[i]->depends, err) ||
		    !add_file(out, index.chosen[i], err))
			return false;
	return true;
}
