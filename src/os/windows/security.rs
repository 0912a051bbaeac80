//! Who owns a file, and who may change a directory. The system and its administrators count as root does.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;
use std::slice;

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, SECURITY_MAX_SID_SIZE, TOKEN_QUERY, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_ADD_FILE, FILE_ADD_SUBDIRECTORY, FILE_DELETE_CHILD, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::SystemServices::{ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, open_without_waiting};

/// The system, the administrators, and the two names for whoever owns a file.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];
const RIGHTS_TO_CHANGE: u32 = FILE_ADD_FILE
    | FILE_ADD_SUBDIRECTORY
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;

pub fn make_private_directory(path: &Path) -> io::Result<()> {
    let user = user()?;
    if !path.is_dir() {
        // Another process may be making it too.
        create_for(&user, path).or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })?;
    }
    let security = Security::of(&open_without_waiting(path)?)?;
    let is_private = |writers: Vec<String>| writers.iter().all(|writer| is_trusted(writer, &user));
    if !is_trusted(&security.owner()?, &user) || !security.writers()?.is_some_and(is_private) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "another user can write to it"));
    }
    Ok(())
}

pub fn is_own(file: &File) -> io::Result<bool> {
    Ok(is_trusted(&Security::of(file)?.owner()?, &user()?))
}

fn is_trusted(account: &str, user: &str) -> bool {
    account == user || TRUSTED.contains(&account)
}

fn create_for(user: &str, path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(parent)?;
    // A canonical path may be longer than 260 characters.
    let path: Vec<u16> = parent.canonicalize()?.join(name).as_os_str().encode_wide().chain([0]).collect();
    // It inherits nothing, and gives the user and the system every right to itself and to all that it will hold.
    let rules: Vec<u16> = format!("D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)\0").encode_utf16().collect();
    let mut descriptor = Allocation(null_mut());
    // SAFETY: both strings end in NUL, and the descriptor outlives the attributes.
    unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        check(parse(rules.as_ptr(), SDDL_REVISION_1, &mut descriptor.0, null_mut()))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        };
        check(CreateDirectoryW(path.as_ptr(), &attributes))
    }
}

/// The account that the process runs as.
fn user() -> io::Result<String> {
    #[repr(C)]
    struct UserWithSid(TOKEN_USER, [u8; SECURITY_MAX_SID_SIZE as usize]);
    let mut user = UserWithSid(TOKEN_USER::default(), [0; _]);
    let (mut token, mut size) = (null_mut(), size_of_val(&user) as u32);
    // SAFETY: the token is ours to close. The answer has that much room, and points to a SID within itself.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            (&raw mut user).cast(),
            size,
            &mut size,
        ))?;
        account(user.0.User.Sid)
    }
}

/// As text, such as `S-1-5-18`.
///
/// # Safety
/// `sid` is valid.
unsafe fn account(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: the caller's promise. The text ends in NUL, and is ours to free.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut text))?;
        let _allocation = Allocation(text.cast());
        let length = (0..).take_while(|&at| *text.add(at) != 0).count();
        Ok(String::from_utf16_lossy(slice::from_raw_parts(text, length)))
    }
}

/// A file's security descriptor, into which the other fields point.
struct Security {
    owner: PSID,
    access_list: *mut ACL,
    _descriptor: Allocation,
}

impl Security {
    fn of(file: &File) -> io::Result<Self> {
        let (mut owner, mut access_list, mut descriptor) = (null_mut(), null_mut(), Allocation(null_mut()));
        // SAFETY: the handle is open, and the parts that are not asked for may be null.
        let error = unsafe {
            GetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                &mut owner,
                null_mut(),
                &mut access_list,
                null_mut(),
                &mut descriptor.0,
            )
        };
        match error {
            0 if owner.is_null() => Err(io::Error::other("its file system records no owner")),
            0 => Ok(Self { owner, access_list, _descriptor: descriptor }),
            _ => Err(io::Error::from_raw_os_error(error.cast_signed())),
        }
    }

    fn owner(&self) -> io::Result<String> {
        // SAFETY: the descriptor holds it.
        unsafe { account(self.owner) }
    }

    /// Who is granted a right to change it. `None` if it has no list, which lets everybody.
    fn writers(&self) -> io::Result<Option<Vec<String>>> {
        // SAFETY: the descriptor holds the list. Both kinds of entry that grant rights start with the same fields.
        unsafe {
            let Some(list) = self.access_list.as_ref() else { return Ok(None) };
            let mut writers = Vec::new();
            for index in 0..list.AceCount {
                let mut entry = null_mut();
                check(GetAce(self.access_list, index.into(), &mut entry))?;
                let kind = (*entry.cast::<ACE_HEADER>()).AceType.into();
                let grant = entry.cast::<ACCESS_ALLOWED_ACE>();
                if matches!(kind, ACCESS_ALLOWED_ACE_TYPE | ACCESS_ALLOWED_CALLBACK_ACE_TYPE)
                    && (*grant).Mask & RIGHTS_TO_CHANGE != 0
                {
                    writers.push(account((&raw mut (*grant).SidStart).cast())?);
                }
            }
            Ok(Some(writers))
        }
    }
}

/// Memory that Windows allocated for us, or null.
struct Allocation(*mut c_void);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `LocalAlloc`, and is freed once.
        unsafe { LocalFree(self.0) };
    }
}
