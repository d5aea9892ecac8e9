"""The seccomp allow-list. It also closes what Landlock leaves open, whatever its version."""

import errno
import fcntl
import os
import socket
import termios

import pyseccomp as seccomp
from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, Arg

_ALLOWED = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile
    close dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate fadvise64
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir rename renameat renameat2 unlink unlinkat rmdir
    brk mmap munmap mremap mprotect msync madvise membarrier
    futex set_robust_list set_tid_address rseq sched_yield exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack alarm setitimer getitimer pause
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom shutdown getsockname getpeername
    getpid getppid gettid getuid geteuid getgid getegid capget getrlimit setrlimit
    getrandom getcpu uname sysinfo
"""
# Landlock doesn't cover these. They succeed and do nothing, so that shutil.copy works.
_IGNORED = """
    chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
    utime utimes utimensat futimesat umask flock
"""
_ERRORS = {
    # Their arguments are out of a filter's sight. libc falls back on the older calls.
    errno.ENOSYS: "clone3 openat2 copy_file_range",
    errno.ENOTSUP: """
        getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
    """,
}
_FCNTL = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD),
    *(fcntl.F_GETFL, fcntl.F_SETFL),
)
_IOCTL = (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX, termios.TCGETS)
_CLONE_FILES, _CLONE_THREAD, _CLONE_NAMESPACES = 0x400, 0x10000, 0x7E020000


class Filter:
    def __init__(self) -> None:
        self._rules = seccomp.SyscallFilter(ERRNO(errno.EPERM))
        self._rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
        self._add(ALLOW, _ALLOWED)
        self._add(ERRNO(0), _IGNORED)
        for number, names in _ERRORS.items():
            self._add(ERRNO(number), names)
        self._add_file_rules()
        # Threads, but no processes, since the limit on memory is for each process.
        thread = _CLONE_THREAD | _CLONE_FILES
        self._add(ALLOW, "clone", Arg(0, MASKED_EQ, thread | _CLONE_NAMESPACES, thread))
        self._add(ALLOW, "prlimit64 sched_getaffinity", Arg(0, EQ, 0))
        # asyncio needs a pair. Unlike a datagram socket, it can't be pointed anywhere else.
        stream = Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
        self._add(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), stream)

    def load(self) -> None:
        self._add(ALLOW, "kill tgkill", Arg(0, EQ, os.getpid()))
        self._rules.load()

    def _add_file_rules(self) -> None:
        for name, flags in (("open", 1), ("openat", 2)):
            # Before its third version, Landlock lets O_TRUNC empty a file that isn't writable.
            self._add(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY))
            for access in (os.O_WRONLY, os.O_RDWR):
                self._add(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE, access))
        # Deskhand must be able to measure and remove every folder.
        for name, mode in (("mkdir", 1), ("mkdirat", 2)):
            self._add(ALLOW, name, Arg(mode, MASKED_EQ, 0o700, 0o700))
        for command in _FCNTL:
            self._add(ALLOW, "fcntl", Arg(1, EQ, command))
        # SQLite insists on locks. Real ones could hold up other programs, or signal another call.
        for command in (fcntl.F_SETLK, fcntl.F_SETLKW):
            self._add(ERRNO(0), "fcntl", Arg(1, EQ, command))
        for request in _IOCTL:
            self._add(ALLOW, "ioctl", Arg(1, EQ, request))

    def _add(self, action: int, names: str, *arguments: Arg) -> None:
        for name in names.split():
            # Negative: this processor has no such call, or this libseccomp doesn't know it.
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
                self._rules.add_rule(action, name, *arguments)
