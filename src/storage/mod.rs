//! Object stores, local files and downloads.
