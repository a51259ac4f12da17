function link = calibrated(link, saved)
%CALIBRATED The link with the calibration of a saved link, under the name that the BS gives it.
    name = tap.internal.request(link, link.bs, 'calibrations', {}, saved);
    link.saved = saved;
    link.calibration = {'calibration', char(name(:)')};
end
