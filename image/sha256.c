#include "image/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sodium.h>

#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"

#define CHUNK_SIZE (256 * KIB)

DEFINE_AUTO(EVP_MD_CTX_free, EVP_MD_CTX *)

struct sha256 sha256_bytes(const void *data, size_t len)
{
	unsigned char digest[crypto_hash_sha256_BYTES];
	struct sha256 out;

	crypto_hash_sha256(digest, data, len);
	sodium_bin2hex(out.hex, sizeof(out.hex), digest, sizeof(digest));
	return out;
}

bool sha256_large(const void *data, size_t len, struct sha256 *out, struct err *err)
{
	unsigned char digest[crypto_hash_sha256_BYTES];

	if (!lazy_load(LAZY_CRYPTO, err))
		return false;
	if (!EVP_Digest(data, len, digest, NULL, EVP_sha256(), NULL))
		return err_set(err, ERR_FAILED, "OpenSSL offers no SHA-256");
	sodium_bin2hex(out->hex, sizeof(out->hex), digest, sizeof(digest));
	return true;
}

bool sha256_file(const char *path, struct sha256 *out, struct err *err)
{
	return sha256_file_from(path, 0, out, err);
}

bool sha256_file_from(const char *path, off_t offset, struct sha256 *out, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || (offset && lseek(fd, offset, SEEK_SET) < 0))
		return err_sys(err, errno, "cannot read %s", path);
	if (!lazy_load(LAZY_CRYPTO, err))
		return false;

	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = EVP_MD_CTX_new();
	AUTO(free) char *chunk = xmalloc(CHUNK_SIZE);
	unsigned char digest[crypto_hash_sha256_BYTES];
	ssize_t got;

	if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
		return err_set(err, ERR_FAILED, "OpenSSL offers no SHA-256");
	while ((got = read_full(fd, chunk, CHUNK_SIZE)) > 0)
		EVP_DigestUpdate(hash, chunk, (size_t)got);
	if (got < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!EVP_DigestFinal_ex(hash, digest, NULL))
		return err_set(err, ERR_FAILED, "OpenSSL failed to hash %s", path);
	sodium_bin2hex(out->hex, sizeof(out->hex), digest, sizeof(digest));
	return true;
}

bool sha256_verify(const char *path, const char *expected, const char *shown, struct err *err)
{
	struct sha256 found;

	if (!sha256_file(path, &found, err))
		return false;
	if (streq(found.hex, expected))
		return true;
	err_set(err, ERR_INVALID, "%s has the wrong SHA-256: expected %s, found %s", shown,
		expected, found.hex);
	return err_hint(err, "it is damaged or was altered, and was not used; get it again");
}

bool sha256_is_valid(const char *hex)
{
	size_t len = strspn(hex, "0123456789abcdef");

	return !hex[len] && len == 2 * (size_t)crypto_hash_sha256_BYTES;
}
