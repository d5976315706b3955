/* All that the core asks of the operating system, which is mostly a read-only view of a whole file.

   open_view      maps a file, which may then be closed. An empty one has no address.
   close_view     unmaps it. A view that is all zeros, or that failed to open, may be closed too.
   was_rewritten  tells whether the file was changed in place. Replacing or deleting it is no change.
   trim           stops counting a part of a view as resident.
   raise_for      sets the OSError for the call that has just failed. */

#if PY_BIG_ENDIAN
#error "onnxkit hands out little-endian data as it is stored, and needs a little-endian machine"
#endif

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef struct {
    void* address;
    int64_t size;
    FILETIME modified;
    HANDLE file;
} FileView;

static int read_state(HANDLE file, int64_t* size, FILETIME* modified) {
    BY_HANDLE_FILE_INFORMATION status;
    if (!GetFileInformationByHandle(file, &status)) return -1;
    *size = (int64_t)status.nFileSizeHigh << 32 | status.nFileSizeLow;
    *modified = status.ftLastWriteTime;
    return 0;
}

static int open_view(FileView* view, intptr_t handle) {
    /* A view alone does not keep the bytes of a deleted file. This handle does, and lets it be renamed. */
    HANDLE section, file = ReOpenFile(
        (HANDLE)handle, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0);
    if (file == INVALID_HANDLE_VALUE) return -1;
    view->file = file;
    if (read_state(file, &view->size, &view->modified)) return -1;
    if (!view->size) return 0;
    section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section) return -1;
    view->address = MapViewOfFile(section, FILE_MAP_READ, 0, 0, (SIZE_T)view->size);
    CloseHandle(section);
    return view->address ? 0 : -1;
}

static void close_view(FileView* view) {
    if (view->address) UnmapViewOfFile(view->address);
    if (view->file) CloseHandle(view->file);
}

static int was_rewritten(const FileView* view, const char* path) {
    int64_t size;
    FILETIME modified;
    (void)path;
    if (read_state(view->file, &size, &modified)) return 0;
    return size != view->size || CompareFileTime(&modified, &view->modified);
}

static void trim(const uint8_t* start, size_t size) {
    VirtualUnlock((void*)start, size); /* Pages that are not locked leave the working set. */
}

#define raise_for(path) PyErr_SetExcFromWindowsErrWithFilenameObject(PyExc_OSError, 0, path)

#else

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

/* It holds no descriptor, since a model may have more data files than a process has of those. */
typedef struct {
    void* address;
    int64_t size;
    struct stat status;
} FileView;

static int open_view(FileView* view, intptr_t descriptor) {
    void* address;
    if (fstat((int)descriptor, &view->status)) return -1;
    view->size = view->status.st_size;
    if (!view->size) return 0;
    address = mmap(NULL, view->size, PROT_READ, MAP_SHARED, (int)descriptor, 0);
    if (address == MAP_FAILED) return -1;
    view->address = address;
    return 0;
}

static void close_view(FileView* view) {
    if (view->address) munmap(view->address, view->size);
}

static int was_rewritten(const FileView* view, const char* path) {
    const struct stat* then = &view->status;
    struct stat now;
    if (stat(path, &now) || now.st_ino != then->st_ino || now.st_dev != then->st_dev) return 0;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

static void trim(const uint8_t* start, size_t size) {
    size_t into_page = (size_t)start % sysconf(_SC_PAGESIZE);
    madvise((void*)(start - into_page), size + into_page, MADV_DONTNEED);
}

#define raise_for(path) PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path)

#endif

#ifdef MADV_HUGEPAGE
#define prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
#else
#define prefer_huge_pages(start, size) ((void)(start), (void)(size))
#endif
